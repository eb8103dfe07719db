//! The balancers, on seeded loads.

mod cases;
mod groups;
mod workers;
