//! The columns of `sacct` and `sstat` that compare a step's tasks.

use turno_model::task_usage::TaskMeasure::{
    BytesRead, BytesWritten, CpuTime, Memory, PageFaults, PeakMemory, PeakVirtualSize, VirtualSize,
};
use turno_model::task_usage::{TaskMeasure, TaskUsage};

use self::Statistic::{Ave, Max, MaxNode, MaxTask, Min, MinNode, MinTask, Total};
use super::{Cell, Row};
use crate::context::Context;
use crate::sacct_table::{Column, column};
use crate::time;

/// What a column says about one measure of all tasks.
#[derive(Clone, Copy)]
enum Statistic {
    Ave,
    Total,
    Max,
    MaxNode,
    MaxTask,
    Min,
    MinNode,
    MinTask,
}

/// The measures of the `TRESUsageIn` columns, by Slurm's names for them.
const INPUTS: &[(&str, TaskMeasure)] = &[
    ("cpu", CpuTime),
    ("fs/disk", BytesRead),
    ("mem", PeakMemory),
    ("pages", PageFaults),
    ("vmem", PeakVirtualSize),
];
/// The measures of the `TRESUsageOut` columns.
const OUTPUTS: &[(&str, TaskMeasure)] = &[("fs/disk", BytesWritten)];

impl Row {
    fn format_value(&self, context: &Context, measure: TaskMeasure, value: u64) -> String {
        match measure {
            CpuTime => time::long(value / 1000),
            PeakMemory | PeakVirtualSize | Memory | VirtualSize => context.units.measured(value),
            BytesRead | BytesWritten if self.live.is_none() => context.units.transferred(value),
            BytesRead | BytesWritten | PageFaults => value.to_string(),
        }
    }

    /// Returns one statistic of one measure, or `None` if that was not measured.
    fn statistic(
        &self,
        context: &Context,
        measure: TaskMeasure,
        statistic: Statistic,
    ) -> Option<String> {
        let stats = self.task_stats()?;
        // While a step runs, its mean and total are of the present memory, and not of the peaks.
        let has_present = |present| stats.total().get(present).is_some();
        let summed = match measure {
            PeakMemory if has_present(Memory) => Memory,
            PeakVirtualSize if has_present(VirtualSize) => VirtualSize,
            other => other,
        };
        let node_of = |task: &TaskUsage| {
            let share = self.job.shares.get(task.node as usize)?;
            Some(share.node.to_string())
        };

        let value = match statistic {
            Ave => stats.mean(summed)?,
            Total => stats.total().get(summed)?,
            Max => stats.highest(measure)?.used.get(measure)?,
            Min => stats.lowest(measure)?.used.get(measure)?,
            MaxNode => return node_of(stats.highest(measure)?),
            MinNode => return node_of(stats.lowest(measure)?),
            MaxTask => return Some(stats.highest(measure)?.rank.to_string()),
            MinTask => return Some(stats.lowest(measure)?.rank.to_string()),
        };
        Some(self.format_value(context, measure, value))
    }

    fn task_cell(&self, context: &Context, measure: TaskMeasure, statistic: Statistic) -> String {
        self.statistic(context, measure, statistic)
            .unwrap_or_default()
    }

    /// Returns one statistic of several measures, as in `cpu=00:00:05,mem=3192K`.
    fn tres_cell(
        &self,
        context: &Context,
        measures: &[(&str, TaskMeasure)],
        statistic: Statistic,
    ) -> String {
        let parts = measures.iter().filter_map(|&(name, measure)| {
            Some(format!(
                "{name}={}",
                self.statistic(context, measure, statistic)?
            ))
        });
        parts.collect::<Vec<_>>().join(",")
    }

    /// Returns the mean CPU time. It is known even for a step whose tasks were not measured singly.
    fn mean_cpu_time(&self, context: &Context) -> String {
        self.statistic(context, CpuTime, Ave).unwrap_or_else(|| {
            let tasks = u64::from(self.job.size().tasks.max(1));
            self.usage_cell(|usage| time::long(usage.cpu_ms() / tasks / 1000))
        })
    }

    /// Returns the peak memory: of the largest task while the step runs, and afterwards of all the
    /// step's processes on one node.
    fn peak_memory(&self, context: &Context) -> String {
        if self.live.is_some() {
            return self.task_cell(context, PeakMemory, Max);
        }
        // Slurm may not have measured the memory of a job that was imported from it.
        self.usage_cell(|usage| match usage.peak_memory_kib {
            0 => String::new(),
            kib => context.units.measured(kib),
        })
    }

    /// Returns the text that Slurm prints for a step when it has no plugin to measure something.
    fn unmeasured(&self, text: &str) -> String {
        if self.job.started.is_some() {
            text.to_owned()
        } else {
            String::new()
        }
    }
}

/// Defines a column that shows one statistic of one measure, or of a list of measures.
macro_rules! statistic {
    ($name:literal, $width:literal, $statistic:ident of $measure:ident) => {
        column($name, $width, |row, context| {
            row.task_cell(context, $measure, $statistic)
        })
    };
    ($name:literal, $width:literal, $statistic:ident of each $measures:ident) => {
        column($name, $width, |row, context| {
            row.tres_cell(context, $measures, $statistic)
        })
    };
}

/// The columns. The order matters: an abbreviated name means its first match.
pub static COLUMNS: &[Column<Cell>] = &[
    column("AveCPU", 10, Row::mean_cpu_time),
    column("MaxRSS", 10, Row::peak_memory),
    statistic!("MaxRSSNode", 10, MaxNode of PeakMemory),
    statistic!("MaxRSSTask", 10, MaxTask of PeakMemory),
    statistic!("AveRSS", 10, Ave of PeakMemory),
    statistic!("MaxVMSize", 10, Max of PeakVirtualSize),
    statistic!("MaxVMSizeNode", 14, MaxNode of PeakVirtualSize),
    statistic!("MaxVMSizeTask", 14, MaxTask of PeakVirtualSize),
    statistic!("AveVMSize", 10, Ave of PeakVirtualSize),
    statistic!("MaxPages", 8, Max of PageFaults),
    statistic!("MaxPagesNode", 12, MaxNode of PageFaults),
    statistic!("MaxPagesTask", 14, MaxTask of PageFaults),
    statistic!("AvePages", 10, Ave of PageFaults),
    statistic!("MinCPU", 10, Min of CpuTime),
    statistic!("MinCPUNode", 10, MinNode of CpuTime),
    statistic!("MinCPUTask", 10, MinTask of CpuTime),
    statistic!("MaxDiskRead", 12, Max of BytesRead),
    statistic!("MaxDiskReadNode", 15, MaxNode of BytesRead),
    statistic!("MaxDiskReadTask", 15, MaxTask of BytesRead),
    statistic!("AveDiskRead", 14, Ave of BytesRead),
    statistic!("MaxDiskWrite", 12, Max of BytesWritten),
    statistic!("MaxDiskWriteNode", 16, MaxNode of BytesWritten),
    statistic!("MaxDiskWriteTask", 16, MaxTask of BytesWritten),
    statistic!("AveDiskWrite", 14, Ave of BytesWritten),
    statistic!("TRESUsageInAve", 14, Ave of each INPUTS),
    statistic!("TRESUsageInMax", 14, Max of each INPUTS),
    statistic!("TRESUsageInMaxNode", 18, MaxNode of each INPUTS),
    statistic!("TRESUsageInMaxTask", 18, MaxTask of each INPUTS),
    statistic!("TRESUsageInMin", 14, Min of each INPUTS),
    statistic!("TRESUsageInMinNode", 18, MinNode of each INPUTS),
    statistic!("TRESUsageInMinTask", 18, MinTask of each INPUTS),
    statistic!("TRESUsageInTot", 14, Total of each INPUTS),
    statistic!("TRESUsageOutAve", 15, Ave of each OUTPUTS),
    statistic!("TRESUsageOutMax", 15, Max of each OUTPUTS),
    statistic!("TRESUsageOutMaxNode", 19, MaxNode of each OUTPUTS),
    statistic!("TRESUsageOutMaxTask", 19, MaxTask of each OUTPUTS),
    statistic!("TRESUsageOutMin", 15, Min of each OUTPUTS),
    statistic!("TRESUsageOutMinNode", 19, MinNode of each OUTPUTS),
    statistic!("TRESUsageOutMinTask", 19, MinTask of each OUTPUTS),
    statistic!("TRESUsageOutTot", 15, Total of each OUTPUTS),
    // turno neither measures energy nor sets the frequency of CPUs.
    column("AveCPUFreq", 10, |row, _| {
        row.task_stats().map_or(String::new(), |_| "0".into())
    }),
    column("ConsumedEnergy", 14, |row, _| row.unmeasured("0")),
    column("ConsumedEnergyRaw", 17, |row, _| row.unmeasured("0")),
    column("ReqCPUFreq", 10, |row, _| row.unmeasured("Unknown")),
    column("ReqCPUFreqMin", 13, |row, _| row.unmeasured("Unknown")),
    column("ReqCPUFreqMax", 13, |row, _| row.unmeasured("Unknown")),
    column("ReqCPUFreqGov", 13, |row, _| row.unmeasured("Unknown")),
];
