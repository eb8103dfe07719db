//! The ways in which a rank's schedulers may cooperate.

use std::fmt;

use crate::layout::Layout;
use crate::token::MAX_WIDTH;

/// How the schedulers of a rank cooperate under [`Spread::Auto`](crate::Spread::Auto).
///
/// | Shown as | What happens |
/// |---|---|
/// | `alone` | Loops are plain calls. |
/// | `helping` | Idle schedulers take chunks of busy ones' long loops. |
/// | `teams of w` | In each group of `w` consecutive cores, one scheduler at a time runs tasks, and the others work on its loops. Idle groups help too. |
///
/// `w` divides the number of schedulers, and is at most 32.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mode(u32);

impl Mode {
    pub(crate) const ALONE: Mode = Mode(0);
    pub(crate) const HELPING: Mode = Mode(1);

    /// A number to send to other ranks: 0 for `alone`, 1 for `helping`, and `w` for `teams of w`.
    pub fn code(self) -> u32 {
        self.0
    }

    /// The mode with this [`code`](Mode::code). Every number is one.
    pub fn from_code(code: u32) -> Mode {
        Mode(code)
    }

    /// The size of the teams, if there are any.
    #[inline]
    pub(crate) fn width(self) -> Option<usize> {
        (self.0 > 1).then_some(self.0 as usize)
    }

    /// The modes that suit a layout, by rising code. Teams span NUMA nodes only if all must.
    pub(crate) fn choices(layout: &Layout) -> Vec<Mode> {
        let workers = layout.workers();
        if layout.spread() > 1 {
            return vec![Mode(layout.spread() as u32)];
        } else if !layout.is_auto() || workers == 1 {
            return vec![Mode::ALONE];
        }
        let mut widths: Vec<_> = (2..=MAX_WIDTH).filter(|&w| workers.is_multiple_of(w)).collect();
        if widths.iter().any(|&width| layout.groups_fit_nodes(width)) {
            widths.retain(|&width| layout.groups_fit_nodes(width));
        }
        [0, 1].into_iter().chain(widths).map(|code| Mode(code as u32)).collect()
    }

    /// The closest of `choices`. Sizes are compared by ratio, and teams are preferred to none.
    pub(crate) fn nearest(self, choices: &[Mode]) -> Mode {
        let size = |mode: Mode| f64::from(mode.0).max(0.5).ln();
        let distance = |mode: &Mode| {
            (mode.width().is_some() != self.width().is_some(), (size(*mode) - size(self)).abs())
        };
        let closer = |a: Mode, b: Mode| if distance(&b) < distance(&a) { b } else { a };
        choices.iter().copied().reduce(closer).unwrap_or(self)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.pad("alone"),
            1 => f.pad("helping"),
            width => f.pad(&format!("teams of {width}")),
        }
    }
}

impl fmt::Debug for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_foreign_mode_is_fitted_to_the_nearest() {
        let fit = |code, here: &[u32]| {
            Mode(code).nearest(&here.iter().copied().map(Mode).collect::<Vec<_>>()).to_string()
        };
        let fitted = [0, 1, 2, 5, u32::MAX].map(|code| fit(code, &[0, 1, 3, 6]));
        assert_eq!(fitted, ["alone", "helping", "teams of 3", "teams of 6", "teams of 6"]);
        assert_eq!(
            [fit(4, &[0, 1]), fit(4, &[0]), fit(0, &[4])],
            ["helping", "alone", "teams of 4"]
        );
    }
}
