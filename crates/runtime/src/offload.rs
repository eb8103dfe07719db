//! The settings of GPU offload. They are checked here with all others, and used by `imbrex-gpu`.

use imbrex_core::hint::suggest;
use std::path::PathBuf;

/// Where kernels run.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Placement {
    Host,
    Device,
    /// From 0 to 1.
    Share(f64),
    Greedy,
    #[default]
    Auto,
}

/// Which devices a process may use.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Devices {
    #[default]
    All,
    None,
    Listed(Vec<usize>),
    /// Test devices, as the text describes them.
    Test(String),
}

#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Offloading {
    pub placement: Placement,
    pub devices: Devices,
    pub memory: Option<u64>,
    /// `None` leaves the choice open, and `Some(None)` turns the cache off.
    pub cache: Option<Option<PathBuf>>,
}

impl Placement {
    pub(crate) fn read(text: &str) -> Result<Self, String> {
        let number = text.strip_suffix('%').map(|number| number.trim().replace(',', ".").parse());
        match (text.to_ascii_lowercase().as_str(), number, text.parse::<f64>()) {
            ("host", ..) => Ok(Self::Host),
            ("device", ..) => Ok(Self::Device),
            ("greedy", ..) => Ok(Self::Greedy),
            ("auto", ..) => Ok(Self::Auto),
            (_, Some(Ok(percent @ 0.0..=100.0)), _) => Ok(Self::Share(percent / 100.0)),
            (_, Some(_), _) => Err("a share is from 0% to 100%, such as 30%".into()),
            (_, _, Ok(bare)) => {
                let percent = if bare <= 1.0 { bare * 100.0 } else { bare };
                let nearest = percent.round().clamp(0.0, 100.0) as u8;
                Err(format!("a share needs a per cent sign, such as {nearest}%"))
            }
            (word, ..) => {
                let word = match word {
                    "gpu" | "cuda" => "device",
                    "cpu" | "none" | "off" => "host",
                    word => word,
                };
                let choices = ["host", "device", "greedy", "auto", "30%"];
                Err(format!("this is not a strategy{}", suggest(word, &choices)))
            }
        }
    }
}

impl Devices {
    pub(crate) fn read(text: &str) -> Result<Self, String> {
        let (kind, spec) = text.split_once(':').unwrap_or((text, ""));
        match (kind.to_ascii_lowercase().as_str(), spec) {
            ("all", "") => Ok(Self::All),
            ("none", "") => Ok(Self::None),
            ("test", spec) => Ok(Self::Test(spec.into())),
            _ => {
                let mut listed = Vec::new();
                for word in text.split([',', ';', ' ']).filter(|word| !word.is_empty()) {
                    let number = word.parse().map_err(|_| {
                        let advice = suggest(word, &["all", "none", "test", "0,1"]);
                        format!("`{word}` is not a device's number{advice}")
                    })?;
                    if listed.contains(&number) {
                        return Err(format!("device {number} is given twice; keep one"));
                    }
                    listed.push(number);
                }
                if listed.is_empty() {
                    return Err("there is no device's number; write `all`, `none` or `0,1`".into());
                }
                Ok(Self::Listed(listed))
            }
        }
    }
}
