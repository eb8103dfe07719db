//! The advice in words.

use super::layout::{Case, Layout, Room};
use super::pack::Fate;
use super::rules::{self, Rule};
use super::{Memory, model};
use crate::Pattern;
use crate::json::brief;

/// Why an object lies where it does.
pub(super) fn sentence(case: &Case, layout: &Layout, index: usize) -> String {
    let object = &case.objects[index];
    let mut text = format!("{}, {}", facts(case, index), outcome(case, layout, index));
    if object.assumed > 0.5 {
        let share = percent(object.assumed);
        text += &format!(" ({share} of its accesses went through slices and are assumed in order)");
    }
    text + "."
}

/// What puts the object under its rule.
fn facts(case: &Case, index: usize) -> String {
    let (object, machine, options) = (&case.objects[index], case.machine, case.options);
    let (bytes, regular) = (size(object.bytes), percent(object.shares.regular()));
    let fast = &machine.tiers[0];
    let (room, beta) = (format!("the {} of {}", size(fast.capacity), fast.name), options.beta);
    let streamed =
        format!("Its {bytes} are limited by bandwidth ({regular} of accesses are regular)");
    let scattered = || {
        let mixed = if object.pattern() == Pattern::Mixed { "a mixed pattern, " } else { "" };
        let share = percent(object.shares.gather + object.shares.chase);
        let each = (rules::threads_per_core(object, machine) * 100.0).floor() / 100.0;
        let threads = if each == 1.0 { "thread" } else { "threads" };
        format!("Its {bytes} see scattered access ({mixed}{share}) from {each} {threads} per core")
    };
    match case.rules[index] {
        Rule::Untouched => format!("Its {bytes} were never read or written"),
        Rule::R1 => format!("One thread uses its {bytes}, and waits on latency, not bandwidth"),
        Rule::R2 => format!(
            "At {} operations per byte (above {}) it is limited by computing",
            object.intensity.unwrap_or_default(),
            options.alpha
        ),
        Rule::R3 => {
            format!("Its {bytes} fit in the {} last-level cache", size(machine.last_cache))
        }
        Rule::R4 => streamed,
        Rule::R5 => format!("{streamed} and exceed {room}, by no more than {beta} times"),
        Rule::R6 => format!("{streamed} but exceed {room} by more than {beta} times"),
        Rule::R7 => format!("{}, short of the {} that hide latency", scattered(), options.gamma),
        Rule::R8 => format!("{}, enough to hide latency", scattered()),
    }
}

/// What follows for it, given the machine and the other objects.
fn outcome(case: &Case, layout: &Layout, index: usize) -> String {
    let (seat, rule, machine) = (layout.seats[index], case.rules[index], case.machine);
    let tier = &machine.tiers[seat.tier].name;
    let place = match seat.memory {
        Memory::Cache => format!("{tier} behind the memory-side cache"),
        Memory::Fast | Memory::Ordinary => tier.clone(),
    };
    if machine.tiers.len() == 1 {
        return format!("and it stays in {tier}, the only tier");
    }
    if let Some((room, fate)) = seat.refused {
        let room = match room {
            Room::Tier(full) => {
                format!(
                    "the {} of {}",
                    size(machine.tiers[full].capacity),
                    machine.tiers[full].name
                )
            }
            Room::Cache(bytes) => {
                format!("the {} that the cache can serve", size(case.options.cacheable(bytes)))
            }
        };
        let own = percent(case.impacts[index]);
        let rival = |by: usize| {
            let (object, impact) = (&case.objects[by], percent(case.impacts[by]));
            let (name, bytes) = (brief(&object.name), size(object.bytes));
            format!("`{name}` ({bytes}, impact {impact} against its own {own})")
        };
        let why = match fate {
            Fate::EvictedBy(by) => format!("{} evicted it from {room}", rival(by)),
            Fate::CrowdedBy(by) => {
                format!("there is no room in {room} while {} is alive", rival(by))
            }
            Fate::In | Fate::TooLarge => format!("it is larger than {room}"),
        };
        return format!("but {why}, so it goes in {place}");
    }
    let (fast, other) = (&machine.tiers[0], &machine.tiers[rules::other_tier(machine)]);
    let rival = if seat.tier == 0 { other } else { fast };
    let compare = |own: Option<f64>, theirs: Option<f64>, scale: f64, unit: &str| {
        own.zip(theirs).map_or(String::new(), |(own, theirs)| {
            format!(" ({:.0} {unit} against {:.0} in {})", own * scale, theirs * scale, rival.name)
        })
    };
    let own = &machine.tiers[seat.tier];
    match (rule, seat.memory) {
        (_, Memory::Cache) => format!("so it goes in {place}"),
        _ if layout.in_cache_mode => {
            format!("and {} serves better as a cache for others, so it stays in {tier}", fast.name)
        }
        (_, Memory::Fast) if rule.is_indifferent() => {
            format!("but it can stay in {tier}, which has room")
        }
        (Rule::R1 | Rule::R7, _) => {
            format!("so it goes in {tier}{}", compare(own.latency, rival.latency, 1e9, "ns"))
        }
        (_, Memory::Fast) => {
            format!("so it goes in {tier}{}", compare(own.bandwidth, rival.bandwidth, 1e-9, "GB/s"))
        }
        (Rule::R5, _) if case.can_switch_to_cache() => {
            format!(
                "but the others gain more if {} is not a cache, so it goes in {tier}",
                fast.name
            )
        }
        (Rule::R5, _) => format!("but there is no cache mode for it, so it goes in {tier}"),
        _ => format!("so it goes in {tier}"),
    }
}

/// What concerns the whole plan.
pub(super) fn notes(case: &Case, layout: &Layout, speedup: Option<f64>) -> Vec<String> {
    let is_modelled = speedup.is_some();
    let tiers = &case.machine.tiers;
    let (fast, other) = (&tiers[0].name, &tiers[rules::other_tier(case.machine)].name);
    let mut notes = Vec::new();
    if tiers.len() == 1 {
        notes.push(format!(
            "This machine has one memory tier, {fast}, so every array stays there. A machine file \
             can describe another."
        ));
    } else if rules::fast_is_prompt(case.machine) {
        notes.push(format!(
            "Table 10.1 assumes that fast memory has the higher latency. Here {fast} is taken to \
             answer no later than {other}, so arrays under R1 and R7 ask for it too."
        ));
    }
    if layout.in_cache_mode {
        notes.push(format!(
            "This plan needs {fast} in cache mode, which is set at boot: a plan cannot switch it \
             on. All of {fast} is then cache, no array lies in it, and none can bypass it."
        ));
    } else if case.can_switch_to_cache() {
        notes.push(format!(
            "This plan needs {fast} in flat mode, which is set at boot. None of it is then a cache."
        ));
    } else if case.standing_cache() > 0 {
        notes.push(format!(
            "The {} cache in front of {other} was set up at boot, apart from {fast}. No array in \
             {other} can bypass it, and `cache` marks those that it should help.",
            size(case.standing_cache())
        ));
    }
    if speedup.is_some_and(|speedup| speedup < 1.0) {
        notes.push(
            "By the model this plan is slower than none. Too few threads use the fast tier to \
             draw on its bandwidth; take the profile with those of a real run."
                .into(),
        );
    }
    let last = tiers.len() - 1;
    let needed = case.peak(layout, |seat| seat.tier == last);
    if needed > tiers[last].capacity {
        notes.push(format!(
            "The arrays left for {} need {} at once, but it has only {}. Run a smaller problem, \
             or on more nodes.",
            tiers[last].name,
            size(needed),
            size(tiers[last].capacity)
        ));
    }
    if is_modelled {
        notes.push(model::STATEMENT.into());
    } else if tiers.iter().any(|tier| tier.bandwidth.and(tier.latency).is_none()) && last > 0 {
        notes.push(
            "No speed-up is modelled, since a tier's bandwidth or latency is not known.".into(),
        );
    }
    notes
}

fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog2() / 10;
    let unit = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    format!("{} {unit}", (bytes as f64 / (1u64 << (10 * power)) as f64 * 100.0).round() / 100.0)
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1e3).round() / 10.0)
}
