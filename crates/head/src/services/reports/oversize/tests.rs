//! Tests of the advice for jobs that ask for too much.

use std::sync::Arc;

use serde_json::{Value, json};
use turno_model::spec::Spec;
use turno_testing::{cpus, spec};

use super::*;

const HOUR_S: i64 = 3600;
const NOW: Timestamp = Timestamp::constant(100 * HOUR_S, 0);

/// How a job ran. By default it asked for 8 CPUs with 1 GiB each and a day, ran for an hour, kept
/// half a CPU busy, used 300 MiB and completed.
#[derive(Clone)]
struct Run {
    request: Request,
    node: &'static str,
    elapsed_s: i64,
    cpu_s: i64,
    peak_mib: u64,
    ending: &'static str,
    steps: u32,
    gpu_percent: Option<f64>,
    is_running: bool,
    environment: &'static [u8],
}

impl Default for Run {
    fn default() -> Self {
        Self {
            request: Request {
                time_limit_s: Some(24 * 3600),
                ..cpus(8)
            },
            node: "n1",
            elapsed_s: HOUR_S,
            cpu_s: HOUR_S / 2,
            peak_mib: 300,
            ending: "exited",
            steps: 0,
            gpu_percent: None,
            is_running: false,
            environment: b"HOME=/",
        }
    }
}

impl Run {
    fn state(&self) -> Value {
        let allocation = json!({
            "partition": "main",
            "started": Timestamp::from_second(NOW.as_second() - self.elapsed_s).unwrap(),
            "time_limit_s": self.request.time_limit_s,
            "shares": [{
                "node": self.node,
                "tasks": 1,
                "cpus": self.request.cpus_min(),
                "memory_mib": self.request.memory_mib_min(),
                "gpus": Vec::from_iter(self.gpu_percent.map(|_| 0)),
            }],
        });
        if self.is_running {
            return json!({"running": {"allocation": allocation, "live_steps": []}});
        }
        let outcome = json!({
            "ending": self.ending,
            "exit_code": 0,
            "usage": {
                "user_cpu_ms": self.cpu_s * 1000,
                "system_cpu_ms": 0,
                "peak_memory_kib": self.peak_mib * 1024,
            },
            "gpu_use": self.gpu_percent.map(|percent| json!({
                "samples": 9, "busy_percent": percent, "peak_memory_mib": 0, "memory_mib": 0,
            })),
        });
        json!({"ended": {"allocation": allocation, "at": NOW, "outcome": outcome, "steps": self.steps}})
    }
}

fn advice_for(runs: impl IntoIterator<Item = Run>) -> Vec<Advice> {
    let mut survey = Survey::new(HashSet::from(["n1".into()]), NOW);
    for (id, run) in (1..).zip(runs) {
        let spec = Spec {
            name: format!("train-{id}"),
            environment: Digest::of(run.environment),
            ..spec(run.request.clone())
        };
        survey.add(&Job {
            id: JobId(id),
            spec: Arc::new(spec),
            status: serde_json::from_value(json!({"state": run.state()})).unwrap(),
        });
    }
    let advice = survey.into_advice().into_iter();
    advice.flat_map(|(_, advice)| advice).collect()
}

/// Returns the options that are advised for five jobs like `usual` and one like `odd`.
fn options_for(usual: Run, odd: impl FnOnce(&mut Run)) -> String {
    let mut last = usual.clone();
    odd(&mut last);
    let advice = advice_for(vec![usual; 5].into_iter().chain([last]));
    let options: Vec<_> = advice.into_iter().flat_map(|one| one.options).collect();
    options.join(" ")
}

#[test]
fn five_jobs_that_ask_for_too_much_get_a_request_with_a_margin() {
    let expected = Advice {
        example: ("train-5".to_owned(), JobId(5)),
        jobs: 5,
        time_s: Some((24 * 3600, 3600)),
        cpus: Some((8, 0.5)),
        memory_mib: Some((8192, 300)),
        gpu_percent: None,
        options: ["--time=03:00:00", "--cpus-per-task=1", "--mem-per-cpu=768M"]
            .map(str::to_owned)
            .into(),
    };
    assert_eq!(advice_for(vec![Run::default(); 5]), [expected]);
    assert_eq!(advice_for(vec![Run::default(); 4]), []);
}

#[test]
fn jobs_that_use_what_they_ask_for_get_no_advice() {
    let fitting = Run {
        elapsed_s: 8 * HOUR_S,
        cpu_s: 40 * HOUR_S,
        peak_mib: 3000,
        gpu_percent: Some(60.0),
        ..Run::default()
    };
    assert_eq!(advice_for(vec![fitting; 9]), []);
}

#[test]
fn the_one_job_that_needed_the_most_decides() {
    let options = |odd: fn(&mut Run)| options_for(Run::default(), odd);
    // With one CPU, the job would get only 1 GiB unless its memory is raised.
    assert_eq!(
        options(|run| run.peak_mib = 7000),
        "--time=03:00:00 --cpus-per-task=1 --mem-per-cpu=8G"
    );
    assert_eq!(
        options(|run| run.cpu_s = 7 * HOUR_S),
        "--time=02:00:00 --mem-per-cpu=96M"
    );
    assert_eq!(
        options(|run| {
            run.is_running = true;
            run.elapsed_s = 20 * HOUR_S;
        }),
        "--mem-per-cpu=96M"
    );
}

#[test]
fn what_a_job_may_have_lacked_is_not_reduced() {
    let options = |odd: fn(&mut Run)| options_for(Run::default(), odd);
    assert_eq!(
        options(|run| run.ending = "time_limit"),
        "--mem-per-cpu=96M"
    );
    let only_time = "--time=02:00:00";
    assert_eq!(options(|run| run.ending = "out_of_memory"), only_time);
    assert_eq!(options(|run| run.steps = 1), only_time);
    assert_eq!(options(|run| run.peak_mib = 0), only_time);
    assert_eq!(options(|run| run.environment = b""), only_time);
    assert_eq!(options(|run| run.node = "without-cgroups"), only_time);
}

#[test]
fn fewer_cpus_are_not_advised_if_the_job_could_then_run_out_of_time() {
    let mut tight = Run::default();
    tight.request.time_limit_s = Some(2 * 3600);
    tight.request.memory = Memory::MibPerNode(16 * 1024);
    assert_eq!(options_for(tight, |_| ()), "--mem=768M");
}

#[test]
fn a_series_of_mostly_cancelled_jobs_gets_no_advice() {
    let cancelled = Run {
        ending: "cancelled",
        ..Run::default()
    };
    let runs = [vec![Run::default(); 5], vec![cancelled; 6]].concat();
    assert_eq!(advice_for(runs), []);
}

#[test]
fn an_idle_gpu_is_named_and_no_option_removes_it() {
    let idle = Run {
        gpu_percent: Some(1.0),
        ..Run::default()
    };
    let advice = advice_for(vec![idle; 5]);
    assert_eq!(advice[0].gpu_percent, Some(1.0));
    assert!(!advice[0].options.concat().contains("gpu"));
}
