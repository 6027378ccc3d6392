//! `ulpwise judge-arrays`: the judge behind `ulpwise_gpu.assert_conforms`.
//!
//! A request is a line of JSON, then the row-major bytes of each array that it describes. The answer
//! is a line of JSON. It serves until its standard input closes.

mod call;

use super::exit::{Error, Exit, bad_input};
use super::output::say;
use crate::call::rng::RngCall;
use crate::call::{Call, Case, Description, Outcome, Output};
use crate::check::Verdict;
use crate::policy::{Policy, PolicyError, with_hardware};
use crate::report::terminal::case_failure;
use crate::subject::python::built_in_policy;
use call::{Given, Named, Shaped};
use serde::Deserialize;
use serde_json::json;
use std::collections::HashMap;
use std::io::{self, BufRead};

#[derive(Deserialize)]
struct Request {
    operation: Named,
    /// Each with its name, if it was passed by name.
    arguments: Vec<(Option<String>, Given)>,
    results: Vec<Shaped>,
    tf32: bool,
    /// A built-in subject's name, or a file.
    policy: Option<String>,
    /// Where the first result lies, as `--on` and a report name that.
    device: String,
    architecture: String,
}

/// The built-in policies that have been parsed, by subject.
type Policies = HashMap<String, Policy>;

/// The policy that `named` stands for. A file is read each time, since its owner may be editing it.
fn policy(named: Option<&str>, parsed: &mut Policies) -> Result<Policy, PolicyError> {
    let name = named.unwrap_or_default();
    let Some(text) = named.map_or(Some(""), built_in_policy) else {
        return Policy::load(name.as_ref());
    };
    if !parsed.contains_key(name) {
        parsed.insert(name.into(), Policy::parse(name, &with_hardware(text))?);
    }
    Ok(parsed[name].clone())
}

fn judge(request: Request, parsed: &mut Policies) -> Result<(&'static str, String), String> {
    let Request { operation, arguments, results, tf32, device, architecture, .. } = request;
    let call = call::call(operation, arguments)?;
    let subject = request.policy.clone().unwrap_or_default();
    let subject = Description { subject, device, architecture, ..Description::default() };
    let policy = policy(request.policy.as_deref(), parsed).map_err(|error| error.to_string())?;
    let policy = policy.narrowed_to(&subject);
    let outcome = call::outcome(&call, results)?;
    // Only draws that follow a seeding are judged, and which seed it was does not matter.
    let setting = match call {
        Call::Rng(_) => Call::Rng(RngCall::ManualSeed { seed: 0 }),
        _ => Call::AllowTf32 { enabled: tf32 },
    };
    let (case, outcomes) =
        (Case::new([setting, call.clone()]), [Outcome::Done(Output::default()), outcome]);
    Ok(match crate::ops::judge(&case, &outcomes, &policy).verdict {
        Verdict::Pass => ("pass", String::new()),
        Verdict::Fail(failure) => ("fail", case_failure(&Case::new([call]), &failure)),
        Verdict::Inconclusive(why) | Verdict::Declined(why) => ("unjudged", why),
    })
}

/// The next request, or `None` once the input has closed.
fn receive(input: &mut impl BufRead) -> Result<Option<Request>, String> {
    let remedy = "call this command through ulpwise_gpu.assert_conforms of the same release";
    let unreadable =
        |error| format!("cannot read the request: {}", crate::files::refusal(error, remedy));
    read_request(input).map_err(unreadable)
}

fn read_request(input: &mut impl BufRead) -> io::Result<Option<Request>> {
    let mut line = String::new();
    if input.read_line(&mut line)? == 0 {
        return Ok(None);
    }
    let mut request: Request = serde_json::from_str(&line)?;
    let operands = request.arguments.iter_mut().filter_map(|(_, given)| match given {
        Given::Array(array) => Some(array),
        Given::Other(_) => None,
    });
    operands.chain(&mut request.results).try_for_each(|array| array.receive(input))?;
    Ok(Some(request))
}

pub(super) fn main() -> Result<Exit, Error> {
    console::set_colors_enabled(false);
    let (mut input, mut parsed) = (io::stdin().lock(), Policies::new());
    while let Some(request) = receive(&mut input).map_err(bad_input)? {
        let (verdict, message) =
            judge(request, &mut parsed).unwrap_or_else(|problem| ("refused", problem));
        say(&json!({"verdict": verdict, "message": message}).to_string());
    }
    Ok(Exit::Passed)
}
