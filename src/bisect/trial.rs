//! A version between the ends: the targets are replayed on it, and vote.

use super::Error;
use super::bench::{Bench, Run};
use super::state::Code;
use super::survey::smaller_forms;
use super::target::{Probe, Shows, Target, vote};

/// What a version does.
pub struct Trial {
    pub shows: Shows,
    pub code: Code,
    /// The targets that agree; all of them, if the version cannot be judged. Each target that is
    /// followed to the end has therefore failed on every failing step and passed on every other.
    pub targets: Vec<Target>,
    /// The names of those that say the opposite.
    pub dissent: Vec<String>,
    pub runs: usize,
    /// The chance that a version with the fault would have passed as often.
    pub risk: f64,
}

/// One target's part in a trial.
struct Inquiry {
    target: Target,
    /// The files of the forms that have done anything but pass here.
    spoilt: Vec<String>,
    passes: usize,
    shows: Option<Shows>,
}

impl Inquiry {
    /// The forms that have a say, and have only passed here.
    fn sound(&self) -> impl Iterator<Item = &Probe> {
        let probes = self.target.probes.iter();
        probes.filter(|probe| probe.proven && !self.spoilt.contains(&probe.file))
    }

    fn risk(&self) -> f64 {
        self.sound().map(|probe| probe.rate.risk(self.passes)).fold(1.0, f64::min)
    }

    /// Replays the forms, the smallest first, until one that has a say fails.
    fn try_once(&mut self, bench: &Bench<'_>, run: &mut Run, risk: f64) -> Result<(), Error> {
        let mut hindrance = None;
        for probe in &mut self.target.probes {
            if self.spoilt.contains(&probe.file) {
                continue;
            }
            let (shows, failure) = bench.replay(run, probe)?;
            if let Some(failure) = failure {
                let attachments =
                    run.session.lane.attachments(&bench.folder.case(&probe.file)?, &failure)?;
                probe.evidence = bench.evidence(&probe.file, failure, &attachments)?;
            }
            match shows {
                Shows::Nothing => continue,
                Shows::Fault if probe.proven => {
                    self.shows = Some(Shows::Fault);
                    return Ok(());
                }
                other => hindrance = hindrance.or(probe.proven.then_some(other)),
            }
            self.spoilt.push(probe.file.clone());
        }
        self.passes += 1;
        self.shows = match self.sound().map(|probe| probe.rate.passes_needed(risk)).min() {
            Some(needed) => (self.passes >= needed).then_some(Shows::Nothing),
            None => hindrance.or(Some(Shows::Other("no case has a say".into()))),
        };
        Ok(())
    }

    /// The target, less the untested forms that a version without the fault has failed.
    fn after_passing(mut self) -> Target {
        self.target.probes.retain(|probe| probe.proven || !self.spoilt.contains(&probe.file));
        self.target.prove();
        self.target
    }
}

/// Replays each target until it fails, or has passed so often that `risk` is met.
pub fn try_version(bench: &Bench<'_>, targets: &[Target], risk: f64) -> Result<Trial, Error> {
    let inquiry = |target: &Target| Inquiry {
        target: target.clone(),
        spoilt: Vec::new(),
        passes: 0,
        shows: None,
    };
    let mut inquiries: Vec<_> = targets.iter().map(inquiry).collect();
    let (mut code, mut runs) = (None, 0);
    while inquiries.iter().any(|inquiry| inquiry.shows.is_none()) {
        let mut run = bench.open()?;
        for inquiry in inquiries.iter_mut().filter(|inquiry| inquiry.shows.is_none()) {
            inquiry.try_once(bench, &mut run, risk)?;
        }
        code.get_or_insert_with(|| bench.code(&run));
        runs += 1;
    }
    let results = inquiries.iter().filter_map(|one| Some((one.target.rule(), one.shows.clone()?)));
    let shows = vote(&results.collect::<Vec<_>>());
    let (agreeing, others): (Vec<_>, Vec<_>) =
        inquiries.into_iter().partition(|inquiry| inquiry.shows.as_ref() == Some(&shows));
    let opposed = |inquiry: &Inquiry| !matches!(inquiry.shows, Some(Shows::Other(_)));
    let dissent = others.into_iter().filter(opposed).map(|inquiry| inquiry.target.name).collect();
    let risk = agreeing.iter().map(Inquiry::risk).fold(1.0, f64::min);
    let targets = match shows {
        Shows::Other(_) => targets.to_vec(),
        Shows::Nothing => agreeing.into_iter().map(Inquiry::after_passing).collect(),
        Shows::Fault => with_one_shrunk(bench, agreeing.into_iter().map(|one| one.target))?,
    };
    Ok(Trial { shows, code: code.unwrap_or_default(), targets, dissent, runs, risk })
}

/// Shrinks one of the targets that this version fails, if none has been. The next version without
/// the fault tells which of the new forms are the same failure.
fn with_one_shrunk(
    bench: &Bench<'_>,
    targets: impl Iterator<Item = Target>,
) -> Result<Vec<Target>, Error> {
    let mut targets: Vec<_> = targets.collect();
    if targets.iter().all(|target| !target.shrunk)
        && let Some(target) = targets.iter_mut().min_by_key(|target| target.probes[0].elements)
    {
        let Probe { file, evidence, rate, replays, .. } = target.probes[0].clone();
        let start = (&bench.folder.case(&file)?, &evidence.failure);
        let forms = smaller_forms(bench, &mut bench.open()?, &target.name, start)?;
        target.probes.splice(..0, forms.into_iter().map(|form| Probe { rate, replays, ..form }));
        target.shrunk = true;
    }
    Ok(targets)
}
