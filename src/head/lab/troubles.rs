//! Turns drains, ailments and failed GPUs into matters for the desk. Nodes with the same cause share a ticket.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::desk::{Matter, Step};
use crate::head::owner::State;
use crate::model::health::{CHECK_AWAITED, NVML_AWAITED};
use crate::model::ids::{Digest, NodeName};
use crate::model::text;
use crate::model::ticket::TicketKind;
use crate::slurm::hostlist;
use crate::words::phrase;

/// The causes of one node's troubles, by where they are: `drain`, `ailment` or `gpu N`. It is stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Troubles(BTreeMap<String, String>);

struct Trouble {
    phrase: &'static str,
    by: String,
    reason: String,
    gpu: usize,
}

/// The figures in a reason that a program wrote change from one look to the next.
fn gist(reason: &str) -> String {
    Digest::of(reason.replace(|c: char| c.is_ascii_digit(), "").as_bytes()).to_string()[..12].to_owned()
}

impl State {
    /// With the words for each cause. What its worker has not said yet stays as it was.
    fn troubles_of(&self, node: &NodeName, words: &mut BTreeMap<String, Trouble>) -> Troubles {
        let Some((drain, health)) = self.cluster.condition(node) else { return Troubles::default() };
        let (before, mut found) = (self.lab.troubles.get(&**node).cloned().unwrap_or_default().0, BTreeMap::new());
        let mut add = |place: String, cause: String, phrase, by: &str, reason: &str, gpu| {
            if [CHECK_AWAITED, NVML_AWAITED].contains(&reason) {
                return found.extend(before.get(&place).cloned().map(|cause| (place, cause)));
            }
            words.insert(cause.clone(), Trouble { phrase, by: by.to_owned(), reason: reason.to_owned(), gpu });
            found.insert(place, cause);
        };
        if let Some(drain) = drain {
            let cause =
                if drain.is_automatic { gist(&drain.reason) } else { text::shorten(&drain.reason, 200).into_owned() };
            add("drain".to_owned(), format!("drain {cause}"), "matter-drain", &drain.by, &drain.reason, 0);
        }
        if let Some(reason) = health.and_then(|health| health.ailment.as_ref()) {
            add("ailment".to_owned(), format!("ailment {}", gist(reason)), "matter-ailment", "", reason, 0);
        }
        for (gpu, reason) in health
            .iter()
            .flat_map(|health| health.gpus.iter().enumerate())
            .filter_map(|(gpu, own)| Some((gpu, own.out.as_ref()?)))
        {
            add(format!("gpu {gpu}"), format!("gpu {node} {gpu}"), "matter-gpu", "", reason, gpu);
        }
        found.extend(before.into_iter().filter(|(place, _)| health.is_none() && place != "drain"));
        Troubles(found)
    }

    /// For the nodes whose drain or health may have changed.
    pub fn review_troubles<'a>(&mut self, nodes: impl IntoIterator<Item = &'a NodeName>) {
        let (mut words, mut begun, mut over) =
            (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
        for node in nodes {
            let (now, before) =
                (self.troubles_of(node, &mut words), self.lab.troubles.remove(&**node).unwrap_or_default());
            for (changes, these, those) in [(&mut begun, &now, &before), (&mut over, &before, &now)] {
                for cause in these.0.values().filter(|cause| !those.0.values().any(|other| other == *cause)) {
                    changes.entry(cause.clone()).or_default().insert(node);
                    self.lab.changes.troubles.insert(node.to_string());
                }
            }
            self.lab.troubles.extend((!now.0.is_empty()).then(|| (node.to_string(), now)));
        }
        for (cause, nodes) in over {
            let lasts =
                self.lab.troubles.iter().any(|(node, own)| {
                    own.0.values().any(|own| *own == cause) && self.cluster.condition(node).is_some()
                });
            self.raise(Matter {
                cause,
                step: if lasts { Step::Note } else { Step::Settle },
                text: phrase!("matter-over", nodes = hostlist::fold(nodes)),
            });
        }
        for (cause, nodes) in begun {
            let Some(Trouble { phrase, by, reason, gpu }) = words.remove(&cause) else { continue };
            let text = phrase!(phrase, nodes = hostlist::fold(nodes), by, reason, gpu);
            self.raise(Matter {
                cause,
                step: Step::Raise {
                    kind: TicketKind::Node,
                    subject: text.clone(),
                    requester: None,
                    job: None,
                    waits: false,
                },
                text,
            });
        }
    }
}
