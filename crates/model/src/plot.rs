//! A run's use of resources over time, kept in a bounded number of points.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::Attempt;

/// How often a worker reads what its jobs use.
pub const READING_PERIOD_S: u64 = 5;
/// The most points in a plot. A longer run gets a longer period.
const POINTS_MAX: u64 = 240;

/// What a job uses on one node at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UsageReading {
    /// The mean CPU use since the previous reading, in thousandths of a CPU.
    pub milli_cpus: u32,
    pub memory_mib: u32,
    /// The sum of the busy percentages of the GPUs that report one.
    #[serde(rename = "gpu_percents")]
    pub gpu_percent_sum: u16,
    /// How many GPUs report a busy percentage.
    #[serde(rename = "gpus_telling")]
    pub gpus_reporting: u8,
    pub gpu_memory_mib: Option<u32>,
}

/// The time series of one run's use of resources. It is stored as JSON: give a new field a default,
/// and never change or remove a serialised name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plot {
    pub attempt: Attempt,
    /// The time that each point covers.
    pub period_s: u64,
    points: Vec<Point>,
}

/// One point of a plot: the index of its period, the number of readings in it, and their means in
/// the order of the fields of [`Sample`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Point(u64, u32, [Option<f32>; 4]);

impl Point {
    fn period(&self) -> u64 {
        self.0
    }

    /// Adds the readings of another point to this one's means.
    fn merge(&mut self, Point(_, added_readings, added_means): Point) {
        let Point(_, readings, means) = self;
        *readings = readings.saturating_add(added_readings);
        let weight = added_readings as f32 / *readings as f32;
        for (mean, added) in means.iter_mut().zip(added_means) {
            *mean = match (*mean, added) {
                (Some(mean), Some(added)) => Some(mean + (added - mean) * weight),
                (mean, added) => mean.or(added),
            };
        }
    }
}

/// Combines one reading of each node into the four values of a [`Point`].
fn combine(nodes: &[UsageReading]) -> [Option<f32>; 4] {
    let sum = |field: fn(&UsageReading) -> Option<u32>| {
        nodes
            .iter()
            .filter_map(field)
            .map(f64::from)
            .reduce(|total, value| total + value)
    };
    let cpus = sum(|node| Some(node.milli_cpus)).map(|milli_cpus| milli_cpus / 1000.0);
    let memory_mib = sum(|node| Some(node.memory_mib));
    let gpus = sum(|node| Some(node.gpus_reporting.into()));
    let gpu_percent_sum = sum(|node| Some(node.gpu_percent_sum.into()));
    let gpu_percent = match (gpu_percent_sum, gpus) {
        (Some(percent_sum), Some(gpus)) if gpus > 0.0 => Some((percent_sum / gpus).min(100.0)),
        _ => None,
    };
    let gpu_memory_mib = sum(|node| node.gpu_memory_mib);
    [cpus, memory_mib, gpu_percent, gpu_memory_mib].map(|value| value.map(|value| value as f32))
}

/// A job's use of resources over time.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Samples {
    /// The time that each sample is the mean of. It doubles as the job continues.
    pub period_s: u64,
    /// The samples, oldest first. There is a gap where a node or the head was unavailable.
    pub samples: Vec<Sample>,
}

/// The mean use of resources in one period, on all of a job's nodes together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sample {
    /// The time from the start of the run to the start of the period.
    pub at_s: u64,
    /// How many CPUs were in use.
    pub cpus: f64,
    /// The memory in use, without the file cache.
    pub memory_mib: u64,
    /// The mean load of the job's GPUs.
    pub gpu_percent: Option<f64>,
    pub gpu_memory_mib: Option<u64>,
}

impl Sample {
    /// Returns the sample that one node's reading gives by itself.
    pub fn of(at_s: u64, reading: UsageReading) -> Self {
        Self::from_means(at_s, combine(&[reading]))
    }

    fn from_means(at_s: u64, [cpus, memory, gpu, gpu_memory]: [Option<f32>; 4]) -> Self {
        let round_to_hundredths = |value: f32| (f64::from(value) * 100.0).round() / 100.0;
        let round_to_mib = |mib: f32| mib.round() as u64;
        Self {
            at_s,
            cpus: cpus.map_or(0.0, round_to_hundredths),
            memory_mib: memory.map_or(0, round_to_mib),
            gpu_percent: gpu.map(round_to_hundredths),
            gpu_memory_mib: gpu_memory.map(round_to_mib),
        }
    }
}

impl Plot {
    /// Returns an empty plot for one run of a job.
    pub fn new(attempt: Attempt) -> Self {
        Self {
            attempt,
            period_s: READING_PERIOD_S,
            points: Vec::new(),
        }
    }

    /// Adds one reading of each node, taken `at_s` seconds after the run's start.
    pub fn add(&mut self, at_s: u64, nodes: &[UsageReading]) {
        while at_s / self.period_s.max(1) >= POINTS_MAX {
            self.double_period();
        }
        let period = at_s / self.period_s.max(1);
        self.push(Point(period, 1, combine(nodes)));
    }

    /// Doubles the period, and merges the points that then fall into the same one.
    fn double_period(&mut self) {
        self.period_s = self.period_s.max(1) * 2;
        for Point(period, readings, means) in std::mem::take(&mut self.points) {
            self.push(Point(period / 2, readings, means));
        }
    }

    /// Appends a point, or merges it into the last one if its period is not later. An earlier
    /// period occurs after a clock was set back.
    fn push(&mut self, point: Point) {
        match self.points.last_mut() {
            Some(last) if last.period() >= point.period() => last.merge(point),
            _ => self.points.push(point),
        }
    }

    /// Returns the time series as the API shows it.
    pub fn samples(&self) -> Samples {
        let sample =
            |&Point(period, _, means): &Point| Sample::from_means(period * self.period_s, means);
        Samples {
            period_s: self.period_s,
            samples: self.points.iter().map(sample).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_week_on_two_nodes_is_thinned_to_means_of_their_sums() {
        const WEEK_S: u64 = 7 * 24 * 3600;
        let mut plot = Plot::new(Attempt(0));
        for at_s in (0..WEEK_S).step_by(5) {
            let alternating = UsageReading {
                milli_cpus: 2000 * (at_s % 2) as u32,
                memory_mib: 10,
                ..UsageReading::default()
            };
            let with_gpus = UsageReading {
                milli_cpus: 500,
                memory_mib: 5,
                gpu_percent_sum: 150,
                gpus_reporting: 2,
                gpu_memory_mib: Some(7),
            };
            plot.add(at_s, &[alternating, with_gpus]);
        }
        plot.add(0, &[]);
        let Samples { period_s, samples } = plot.samples();
        assert_eq!((period_s, samples.len()), (2560, 237));
        let mean = Sample {
            at_s: 2560,
            cpus: 1.5,
            memory_mib: 15,
            gpu_percent: Some(75.0),
            gpu_memory_mib: Some(7),
        };
        assert_eq!(samples[1], mean);
    }

    #[test]
    fn the_first_stored_form_is_read() {
        let plot: Plot = serde_json::from_str(
            r#"{"attempt":0,"period_s":5,"points":[[2,1,[0.5,9.0,null,null]]]}"#,
        )
        .unwrap();
        let sample = Sample {
            at_s: 10,
            cpus: 0.5,
            memory_mib: 9,
            gpu_percent: None,
            gpu_memory_mib: None,
        };
        assert_eq!(plot.samples().samples, [sample]);
    }
}
