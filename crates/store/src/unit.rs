//! Physical units, from text.

use imbrex_core::hint;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A unit, such as `V/m`, `kg m s^-1`, `keV` or `2.5e-6 m`. The default is `1`.
///
/// The text has an optional leading factor, then symbols with SI prefixes, joined by spaces, `*`
/// or `/`, with brackets and powers (`m^2`, `m**2`, `m2`, `m²`, `Hz^(1/2)`). It may be up to 200
/// bytes long.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    text: String,
    size: Size,
}

impl Unit {
    /// The factor that turns a value in this unit into one in SI's base units.
    pub fn si(&self) -> f64 {
        self.size.si
    }

    /// The powers of length, mass, time, current, temperature, amount and luminous intensity.
    pub fn dimension(&self) -> [f64; 7] {
        self.size.powers
    }
}

impl Default for Unit {
    fn default() -> Self {
        Self { text: "1".into(), size: Size::number(1.0) }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Unit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() {
            return Ok(Self::default());
        }
        if text.len() > 200 {
            return Err("a unit may take 200 bytes; write it with symbols, as in \"V/m\"".into());
        }
        let plain: String = text.replace("**", "^").chars().map(plain).collect();
        let size =
            Parser(&plain).whole().map_err(|why| format!("{text:?} is not a unit: {why}"))?;
        Ok(Self { text: text.into(), size })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Size {
    si: f64,
    powers: [f64; 7],
}

impl Size {
    fn number(si: f64) -> Self {
        Self { si, powers: [0.0; 7] }
    }

    /// Multiplies by a power of another.
    fn times(self, other: Self, power: f64) -> Self {
        let powers = std::array::from_fn(|i| self.powers[i] + other.powers[i] * power);
        let factor = other.si.powf(power.abs());
        Self { si: if power < 0.0 { self.si / factor } else { self.si * factor }, powers }
    }
}

/// The symbol, the name, whether it takes prefixes, the size in SI, and the dimension.
const UNITS: &[(&str, &str, bool, f64, [i8; 7])] = &[
    ("m", "metre", true, 1.0, [1, 0, 0, 0, 0, 0, 0]),
    ("kg", "kilogram", false, 1.0, [0, 1, 0, 0, 0, 0, 0]),
    ("g", "gram", true, 1e-3, [0, 1, 0, 0, 0, 0, 0]),
    ("s", "second", true, 1.0, [0, 0, 1, 0, 0, 0, 0]),
    ("A", "ampere", true, 1.0, [0, 0, 0, 1, 0, 0, 0]),
    ("K", "kelvin", true, 1.0, [0, 0, 0, 0, 1, 0, 0]),
    ("mol", "mole", true, 1.0, [0, 0, 0, 0, 0, 1, 0]),
    ("cd", "candela", true, 1.0, [0, 0, 0, 0, 0, 0, 1]),
    ("rad", "radian", true, 1.0, [0; 7]),
    ("sr", "steradian", true, 1.0, [0; 7]),
    ("deg", "degree", false, std::f64::consts::PI / 180.0, [0; 7]),
    ("%", "percent", false, 0.01, [0; 7]),
    ("Hz", "hertz", true, 1.0, [0, 0, -1, 0, 0, 0, 0]),
    ("N", "newton", true, 1.0, [1, 1, -2, 0, 0, 0, 0]),
    ("Pa", "pascal", true, 1.0, [-1, 1, -2, 0, 0, 0, 0]),
    ("bar", "bar", true, 1e5, [-1, 1, -2, 0, 0, 0, 0]),
    ("J", "joule", true, 1.0, [2, 1, -2, 0, 0, 0, 0]),
    ("eV", "electronvolt", true, 1.602_176_634e-19, [2, 1, -2, 0, 0, 0, 0]),
    ("erg", "erg", false, 1e-7, [2, 1, -2, 0, 0, 0, 0]),
    ("W", "watt", true, 1.0, [2, 1, -3, 0, 0, 0, 0]),
    ("C", "coulomb", true, 1.0, [0, 0, 1, 1, 0, 0, 0]),
    ("V", "volt", true, 1.0, [2, 1, -3, -1, 0, 0, 0]),
    ("F", "farad", true, 1.0, [-2, -1, 4, 2, 0, 0, 0]),
    ("Ohm", "ohm", true, 1.0, [2, 1, -3, -2, 0, 0, 0]),
    ("Ω", "ohm", true, 1.0, [2, 1, -3, -2, 0, 0, 0]),
    ("S", "siemens", true, 1.0, [-2, -1, 3, 2, 0, 0, 0]),
    ("Wb", "weber", true, 1.0, [2, 1, -2, -1, 0, 0, 0]),
    ("T", "tesla", true, 1.0, [0, 1, -2, -1, 0, 0, 0]),
    ("H", "henry", true, 1.0, [2, 1, -2, -2, 0, 0, 0]),
    ("lm", "lumen", true, 1.0, [0, 0, 0, 0, 0, 0, 1]),
    ("lx", "lux", true, 1.0, [-2, 0, 0, 0, 0, 0, 1]),
    ("Bq", "becquerel", true, 1.0, [0, 0, -1, 0, 0, 0, 0]),
    ("Gy", "gray", true, 1.0, [2, 0, -2, 0, 0, 0, 0]),
    ("Sv", "sievert", true, 1.0, [2, 0, -2, 0, 0, 0, 0]),
    ("L", "litre", true, 1e-3, [3, 0, 0, 0, 0, 0, 0]),
    ("Å", "angstrom", false, 1e-10, [1, 0, 0, 0, 0, 0, 0]),
    ("au", "au", false, 149_597_870_700.0, [1, 0, 0, 0, 0, 0, 0]),
    ("pc", "parsec", true, 3.085_677_581_491_367e16, [1, 0, 0, 0, 0, 0, 0]),
    ("min", "minute", false, 60.0, [0, 0, 1, 0, 0, 0, 0]),
    ("h", "hour", false, 3600.0, [0, 0, 1, 0, 0, 0, 0]),
    ("d", "day", false, 86400.0, [0, 0, 1, 0, 0, 0, 0]),
];

#[rustfmt::skip]
const PREFIXES: &[(&str, f64)] = &[
    ("", 1.0), ("k", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12), ("P", 1e15), ("E", 1e18),
    ("Z", 1e21), ("Y", 1e24), ("h", 1e2), ("da", 1e1), ("d", 1e-1), ("c", 1e-2), ("m", 1e-3),
    ("u", 1e-6), ("n", 1e-9), ("p", 1e-12), ("f", 1e-15), ("a", 1e-18), ("z", 1e-21), ("y", 1e-24),
];

/// The one way in which the parser sees a character that has several forms.
fn plain(c: char) -> char {
    if let Some(digit) = "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().position(|raised| raised == c) {
        return char::from(b'0' + digit as u8);
    }
    match c {
        '\u{b5}' | '\u{3bc}' => 'u',
        '\u{2126}' => 'Ω',
        '\u{212b}' => 'Å',
        '·' | '⋅' | '×' => '*',
        '⁻' | '−' => '-',
        _ => c,
    }
}

/// Each symbol with each prefix that it takes, the bare ones first.
fn symbols() -> impl Iterator<Item = (String, Size)> {
    PREFIXES.iter().flat_map(|&(prefix, factor)| {
        UNITS.iter().filter(move |unit| unit.2 || prefix.is_empty()).map(move |unit| {
            let size = Size { si: factor * unit.3, powers: unit.4.map(f64::from) };
            (format!("{prefix}{}", unit.0), size)
        })
    })
}

fn symbol(word: &str) -> Result<Size, String> {
    if let Some((_, size)) = symbols().find(|(symbol, _)| symbol == word) {
        return Ok(size);
    }
    let lower = word.to_lowercase();
    let by_case = || symbols().map(|(symbol, _)| symbol).find(|s| s.to_lowercase() == lower);
    let by_name = || {
        let meant = hint::likest(word, UNITS.iter().map(|unit| unit.1), 0.85)?;
        (lower.len() > 2).then(|| UNITS[meant].0.to_owned())
    };
    Err(match by_case().or_else(by_name) {
        Some(guess) => format!("{word:?} is unknown; did you mean {guess:?}?"),
        None => format!(
            "{word:?} is unknown; use SI symbols with spaces between them, as in \"kg m/s\", \
             a factor, as in \"0.3048 m\", or \"1\" for no unit"
        ),
    })
}

/// The text that is left.
struct Parser<'a>(&'a str);

impl Parser<'_> {
    fn whole(mut self) -> Result<Size, String> {
        let size = self.product()?;
        if !self.0.is_empty() {
            return Err(self.expected("the end"));
        }
        if !(size.si.is_normal() && size.si > 0.0 && size.powers.iter().all(|p| p.is_finite())) {
            return Err("its size must be a finite number above 0".into());
        }
        Ok(size)
    }

    fn product(&mut self) -> Result<Size, String> {
        self.0 = self.0.trim_start();
        let first = match self.number() {
            Some(factor) if factor > 0.0 => Size::number(factor),
            Some(_) => return Err("its factor must be above 0".into()),
            None => self.atom()?,
        };
        let mut size = Size::number(1.0).times(first, self.power()?);
        let mut has_divided = false;
        loop {
            self.0 = self.0.trim_start();
            if self.0.is_empty() || self.0.starts_with(')') {
                return Ok(size);
            }
            let divides = self.eat('/');
            if !divides && !self.eat('*') && has_divided {
                return Err("it is unclear what divides; use brackets, as in \"J/(kg K)\"".into());
            }
            has_divided = divides;
            let (atom, power) = (self.atom()?, self.power()?);
            size = size.times(atom, if divides { -power } else { power });
        }
    }

    fn atom(&mut self) -> Result<Size, String> {
        if self.eat('(') {
            let size = self.product()?;
            return if self.eat(')') { Ok(size) } else { Err(self.expected("\")\"")) };
        }
        let rest = self.0.trim_start();
        let len = rest.find(|c: char| !c.is_alphabetic() && c != '%').unwrap_or(rest.len());
        if len == 0 {
            return Err(self.expected("a symbol such as \"m\""));
        }
        self.0 = &rest[len..];
        // Digits that touch a symbol are its power.
        let is_raised = self.0.starts_with(|c: char| c.is_ascii_digit() || c == '-');
        let power = if is_raised { self.exponent()? } else { 1.0 };
        Ok(Size::number(1.0).times(symbol(&rest[..len])?, power))
    }

    fn power(&mut self) -> Result<f64, String> {
        if !self.eat('^') {
            return Ok(1.0);
        }
        if !self.eat('(') {
            return self.exponent();
        }
        let power = self.exponent()? / if self.eat('/') { self.exponent()? } else { 1.0 };
        if self.eat(')') { Ok(power) } else { Err(self.expected("\")\"")) }
    }

    fn exponent(&mut self) -> Result<f64, String> {
        self.0 = self.0.trim_start();
        self.number().ok_or_else(|| self.expected("a power such as 2 or -1"))
    }

    /// Takes the longest number that the text begins with, so that `1eV` is `1` and `eV`.
    fn number(&mut self) -> Option<f64> {
        let most = self.0.bytes().take_while(|b| b"0123456789+-.eE".contains(b)).count();
        let (len, number) = (1..=most).rev().find_map(|n| Some((n, self.0[..n].parse().ok()?)))?;
        self.0 = &self.0[len..];
        Some(number)
    }

    fn eat(&mut self, c: char) -> bool {
        self.0.trim_start().strip_prefix(c).map(|rest| self.0 = rest).is_some()
    }

    fn expected(&self, what: &str) -> String {
        match self.0.trim_start() {
            "" => format!("it ends where {what} should be"),
            rest => format!("{rest:?} is where {what} should be"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_have_their_size_and_dimension() {
        let cases: [(&str, f64, &[f64]); 18] = [
            ("", 1.0, &[]),
            ("1", 1.0, &[]),
            (" 2.5e-6 m ", 2.5e-6, &[1.0]),
            ("V/m", 1.0, &[1.0, 1.0, -3.0, -1.0]),
            ("kg m s^-1", 1.0, &[1.0, 1.0, -1.0]),
            ("kg*m/s/s", 1.0, &[1.0, 1.0, -2.0]),
            ("um", 1e-6, &[1.0]),
            ("\u{b5}m\u{b7}\u{3bc}s", 1e-12, &[1.0, 0.0, 1.0]),
            ("2eV", 3.204353268e-19, &[2.0, 1.0, -2.0]),
            ("g/cm**3", 1e3, &[-3.0, 1.0]),
            ("km s-1", 1e3, &[1.0, 0.0, -1.0]),
            ("cm⁻³", 1e6, &[-3.0]),
            ("1/min", 1.0 / 60.0, &[0.0, 0.0, -1.0]),
            ("J/(kg K)", 1.0, &[2.0, 0.0, -2.0, 0.0, -1.0]),
            ("10^3 (m/s)^2", 1e3, &[2.0, 0.0, -2.0]),
            ("MHz^(1/2)", 1e3, &[0.0, 0.0, -0.5]),
            ("hPa", 100.0, &[-1.0, 1.0, -2.0]),
            ("mmol cd", 1e-3, &[0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0]),
        ];
        for (text, si, powers) in cases {
            let unit: Unit = text.parse().unwrap();
            let mut dimension = [0.0; 7];
            dimension[..powers.len()].copy_from_slice(powers);
            assert!((unit.si() / si - 1.0).abs() < 1e-12, "{text}: {}", unit.si());
            assert_eq!(unit.dimension(), dimension, "{text}");
        }
    }

    #[test]
    fn mistakes_come_with_a_fix() {
        for (text, fix) in [
            ("meters", "did you mean \"m\"?"),
            ("m/sec", "did you mean \"s\"?"),
            ("ev", "did you mean \"eV\"?"),
            ("KM", "did you mean \"km\"?"),
            ("furlong", "a factor"),
            ("J/kg K", "brackets"),
            ("m^", "a power"),
            ("m/", "a symbol"),
            ("(m", "\")\""),
            ("m)", "the end"),
            ("2,5 m", "a symbol"),
            ("0 m", "above 0"),
            ("1e999 m", "finite"),
            ("m^(1/0)", "finite"),
            (&"(".repeat(201), "200 bytes"),
        ] {
            let error = text.parse::<Unit>().unwrap_err();
            assert!(error.contains(fix), "{error}");
        }
    }
}
