//! Which version to try next, from what is known so far. It knows neither git nor a subject.

use serde::{Deserialize, Serialize};

/// Steps beyond those of plain halving that may be spent on keeping clear of broken versions.
const SPARE_STEPS: u32 = 2;

/// Which end of the history a version behaves like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// The change has not happened yet.
    Old,
    /// It has.
    New,
    /// The version could not be judged.
    Unknown,
}

/// The versions that the new end has and the old end lacks, as each one's parents among them.
/// Parents come before their children, so the new end is the last.
#[derive(Clone, Debug)]
pub struct Graph(pub Vec<Vec<usize>>);

/// What to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    /// Try this version. Halving the suspects would take `steps` steps, this one included.
    Try { version: usize, suspects: usize, steps: u32 },
    /// The change is in one of these, oldest first. All but the last could not be judged.
    Done(Vec<usize>),
}

fn halvings(count: usize) -> u32 {
    count.next_power_of_two().ilog2()
}

impl Graph {
    /// `length` versions in a row.
    pub fn chain(length: usize) -> Self {
        Self((0..length).map(|at| Vec::from_iter(at.checked_sub(1))).collect())
    }

    /// For each version, whether it is one of `tips` or an ancestor of one.
    fn ancestry(&self, tips: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let mut inside = vec![false; self.0.len()];
        tips.into_iter().for_each(|tip| inside[tip] = true);
        for (version, parents) in self.0.iter().enumerate().rev() {
            if inside[version] {
                parents.iter().for_each(|&parent| inside[parent] = true);
            }
        }
        inside
    }

    /// For each of `suspects`, how many `open` versions would remain if it turned out new.
    fn reach(&self, suspects: &[usize], open: &[bool]) -> Vec<usize> {
        let mut reach = vec![0; self.0.len()];
        for &version in suspects {
            reach[version] = match self.0[version][..] {
                [] => usize::from(open[version]),
                [parent] => usize::from(open[version]) + reach[parent],
                _ => self.ancestry([version]).iter().zip(open).filter(|&(&a, &b)| a && b).count(),
            };
        }
        reach
    }

    /// The next move, given the versions `tried` in the order in which this function chose them.
    pub fn next(&self, tried: &[(usize, Side)]) -> Next {
        let on = |side| tried.iter().filter(move |step| step.1 == side).map(|step| step.0);
        let newest = on(Side::New).next_back().unwrap_or(self.0.len() - 1);
        let (below, cleared) = (self.ancestry([newest]), self.ancestry(on(Side::Old)));
        let suspects: Vec<_> = (0..=newest).filter(|&at| below[at] && !cleared[at]).collect();
        let mut open = vec![false; self.0.len()];
        suspects.iter().for_each(|&version| open[version] = true);
        on(Side::Unknown).for_each(|version| open[version] = false);
        let reach = self.reach(&suspects, &open);
        let total = reach[newest];

        let judged = (on(Side::Old).count() + on(Side::New).count()) as u32;
        let steps_after = (halvings(self.0.len()) + SPARE_STEPS).saturating_sub(judged + 1);
        // Broken versions come in stretches, so distance from one is worth an uneven split, as
        // long as the larger part leaves room for merges, which cannot always be halved.
        let merit = |&version: &usize| {
            let smaller = reach[version].min(total - reach[version]);
            let affordable = 4 * (total - smaller) <= 3 << steps_after;
            let clearance = on(Side::Unknown).map(|broken| broken.abs_diff(version)).min();
            (affordable.then(|| smaller.min(clearance.unwrap_or(usize::MAX))), smaller)
        };
        let choices = suspects.iter().copied().filter(|&at| open[at] && at != newest);
        match choices.max_by_key(merit) {
            Some(version) => {
                Next::Try { version, suspects: suspects.len(), steps: halvings(total) }
            }
            None => Next::Done(suspects),
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
    use rstest::rstest;

    /// The answer, and the versions tried.
    pub fn search(
        graph: &Graph,
        mut judge: impl FnMut(usize) -> Side,
    ) -> (Vec<usize>, Vec<(usize, Side)>) {
        let mut tried = Vec::new();
        loop {
            match graph.next(&tried) {
                Next::Try { version, .. } => {
                    assert!(tried.iter().all(|&(earlier, _)| earlier != version));
                    tried.push((version, judge(version)));
                }
                Next::Done(answer) => return (answer, tried),
            }
        }
    }

    fn count(tried: &[(usize, Side)], side: Side) -> usize {
        tried.iter().filter(|step| step.1 == side).count()
    }

    /// A main line, into which branches of up to eight versions are merged.
    fn history_with_merges(length: usize, rng: &mut ChaCha8Rng) -> Graph {
        let (mut parents, mut main) = (vec![Vec::new()], vec![0]);
        while parents.len() < length {
            let mut tips = vec![main[main.len() - 1]];
            let branch = rng.random_range(1..=8);
            if rng.random_ratio(1, 4) && parents.len() + branch < length {
                let mut tip = main[main.len().saturating_sub(rng.random_range(1..=6))];
                for _ in 0..branch {
                    parents.push(vec![tip]);
                    tip = parents.len() - 1;
                }
                tips.push(tip);
            }
            main.push(parents.len());
            parents.push(tips);
        }
        Graph(parents)
    }

    #[rstest]
    #[case("n", &[0])]
    #[case("nnnn", &[0])]
    #[case("ooon", &[3])]
    #[case("o??onn?n", &[4])]
    #[case("oo??nn", &[2, 3, 4])]
    #[case("???n", &[0, 1, 2, 3])]
    fn plain_arrays(#[case] versions: &str, #[case] answer: &[usize]) {
        let judge = |at: usize| match versions.as_bytes()[at] {
            b'o' => Side::Old,
            b'n' => Side::New,
            _ => Side::Unknown,
        };
        assert_eq!(search(&Graph::chain(versions.len()), judge).0, answer);
    }

    #[test]
    fn with_nothing_broken_it_halves() {
        for culprit in 0..256 {
            let judge = |at| if at < culprit { Side::Old } else { Side::New };
            let (answer, tried) = search(&Graph::chain(256), judge);
            assert_eq!((answer, tried.len()), (vec![culprit], 8));
        }
    }

    #[test]
    fn merges_and_broken_stretches_cost_few_steps_and_never_mislead() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let (mut exact, mut wasted) = (0, 0);
        for _ in 0..1500 {
            let graph = history_with_merges(200, &mut rng);
            let culprit = rng.random_range(0..200);
            let stretches = [(); 2].map(|()| rng.random_range(0..180)).map(|at| at..at + 19);
            let broken = |at: usize| stretches.iter().any(|stretch| stretch.contains(&at));
            let (answer, tried) = search(&graph, |at| match graph.ancestry([at])[culprit] {
                _ if broken(at) => Side::Unknown,
                true => Side::New,
                false => Side::Old,
            });
            assert!(answer.contains(&culprit));
            assert!(answer[..answer.len() - 1].iter().all(|&at| broken(at)));
            if !broken(culprit) && !graph.0[culprit].iter().any(|&parent| broken(parent)) {
                assert_eq!(answer, [culprit]);
                let judged = tried.len() - count(&tried, Side::Unknown);
                assert!(judged <= 10, "{judged} steps: {tried:?}");
                exact += 1;
                wasted += count(&tried, Side::Unknown);
            }
        }
        assert!(exact > 1000 && wasted < 2 * exact, "{wasted} skips in {exact} searches");
    }
}
