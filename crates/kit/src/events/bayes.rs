//! Gaussian naive Bayes.

use serde::{Deserialize, Serialize};

use super::{ATTRIBUTES, Event};

/// One class, whose attributes are taken to be normal and independent.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Class {
    means: [f64; ATTRIBUTES],
    /// One over twice each variance.
    weights: [f64; ATTRIBUTES],
    /// The logarithm of the class's frequency times its greatest density, less a constant.
    peak: f64,
}

/// The mean and the variance of each attribute.
fn moments<'a>(events: impl Iterator<Item = &'a Event> + Clone) -> [(f64, f64); ATTRIBUTES] {
    let count = events.clone().count() as f64;
    std::array::from_fn(|k| {
        let values = events.clone().map(|event| f64::from(event[1 + k]));
        let mean = values.clone().sum::<f64>() / count;
        (mean, values.map(|value| (value - mean).powi(2)).sum::<f64>() / count)
    })
}

impl Class {
    fn fit(events: &[Event], label: f32, overall: &[(f64, f64); ATTRIBUTES]) -> Option<Self> {
        let own = events.iter().filter(|event| event[0] == label);
        let count = Some(own.clone().count()).filter(|&count| count > 0)?;
        let moments = moments(own);
        let mut class = Self {
            means: moments.map(|(mean, _)| mean),
            weights: [0.0; ATTRIBUTES],
            peak: (count as f64).ln(),
        };
        // An attribute that never varies says nothing. One that varies only in the other class
        // gets a little variance here.
        for k in (0..ATTRIBUTES).filter(|&k| overall[k].1 > 0.0) {
            let variance = moments[k].1 + 1e-9 * overall[k].1;
            class.weights[k] = 0.5 / variance;
            class.peak -= 0.5 * variance.ln();
        }
        Some(class)
    }

    fn score(&self, event: &Event) -> f64 {
        let term = |k: usize| (f64::from(event[1 + k]) - self.means[k]).powi(2) * self.weights[k];
        self.peak - (0..ATTRIBUTES).map(term).sum::<f64>()
    }
}

/// Tells signal from background.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    background: Class,
    signal: Class,
}

impl Model {
    /// Learns from labelled events. Gives `None` unless there are some of each class.
    pub fn train(events: &[Event]) -> Option<Self> {
        let overall = moments(events.iter());
        let class = |label| Class::fit(events, label, &overall);
        Some(Self { background: class(0.0)?, signal: class(1.0)? })
    }

    /// Whether the event's attributes make signal the likelier class. Its label plays no part.
    pub fn is_signal(&self, event: &Event) -> bool {
        self.signal.score(event) > self.background.score(event)
    }
}
