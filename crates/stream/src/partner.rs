//! Channels to and from other programs under the same launcher.
//!
//! At launch each program greets the others with its groups and the channels that it exports or
//! imports. From that and the other's size, each works out where the far end of a channel is.

use crate::Plan;
use crate::channel::ChannelSpec;
use crate::group::{GroupSpec, lay_out};
use crate::post::Side;
use imbrex_core::wire;
use imbrex_runtime::{Error, Partner, Result};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
struct Greeting {
    groups: Vec<GroupSpec>,
    offers: Vec<Offer>,
}

/// One end of a channel.
#[derive(Serialize, Deserialize)]
struct Offer {
    name: String,
    channel: usize,
    exports: bool,
    /// With none, it is the program's actors.
    group: Option<usize>,
    signature: String,
}

/// What a program with this plan says at launch, if it has any such channel.
pub(crate) fn greeting(plan: &Plan) -> Option<Vec<u8>> {
    let offer = |(channel, spec): (usize, &ChannelSpec)| Offer {
        name: spec.options.name.clone(),
        channel,
        exports: spec.to.is_none(),
        group: spec.to.or(spec.source()).map(|group| group.0),
        signature: spec.signature.clone(),
    };
    let crossing = plan
        .channels
        .iter()
        .enumerate()
        .filter(|(_, spec)| spec.from.is_none() || spec.to.is_none());
    let greeting = Greeting { groups: plan.groups.clone(), offers: crossing.map(offer).collect() };
    let encoded = wire::Parcel::of(&greeting).expect("names and numbers always encode");
    (!greeting.offers.is_empty()).then(|| encoded.body.to_vec())
}

/// The end of a channel that is in another program.
pub(crate) fn far_side(spec: &ChannelSpec, partners: &[Partner]) -> Result<Side> {
    let (name, exports) = (&spec.options.name, spec.to.is_none());
    let (does, must) = if exports { ("exported", "imports") } else { ("imported", "exports") };
    let mut found = Vec::new();
    for (at, partner) in partners.iter().enumerate() {
        let Greeting { groups, offers } = wire::read(&partner.greeting, &mut 0).unwrap_or_default();
        let offer = offers.into_iter().find(|offer| offer.name == *name);
        found.extend(offer.map(|offer| (at, partner, groups, offer)));
    }
    let (at, Partner { program, workers_by_rank, .. }, groups, offer) = match &found[..] {
        [only] if only.3.exports != exports => only,
        _ => {
            return Err(Error::usage(format!(
                "channel \"{name}\" is {does}, so it needs one other program that {must} it, and no \
                 third; build both with the `mpi` feature, and start them as `mpirun -n 2 one : -n 1 other`"
            )));
        }
    };
    if offer.signature != spec.signature {
        return Err(Error::usage(format!(
            "the two ends of channel \"{name}\" differ in their types; declare the same in both programs\
             \n  here: {}\n  in {program}: {}",
            spec.signature, offer.signature
        )));
    }
    let workers = workers_by_rank.iter().map(|&count| count as usize).sum();
    let (workers, end) = match offer.group {
        Some(group) => {
            let laid_out = lay_out(groups, workers_by_rank.len(), workers)?;
            (laid_out[group].clone(), format!("group \"{}\"", groups[group].name))
        }
        None => (0..workers, "actors".into()),
    };
    Ok(Side {
        partner: Some(*at),
        workers,
        channel: offer.channel,
        name: format!("{end} of {program}"),
    })
}
