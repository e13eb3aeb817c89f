//! The columns of `sstat`. Most are shared with `sacct`.

use crate::hostlist;
use crate::sacct::{Cell, Row, task_columns};
use crate::sacct_table::{Column, column};

/// The default format.
pub const DEFAULT: &str = "JobID,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,\
    MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,\
    MinCPUTask,AveCPU,NTasks,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ConsumedEnergy,\
    MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead%12,MaxDiskWrite,MaxDiskWriteNode,\
    MaxDiskWriteTask,AveDiskWrite%12,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,\
    TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,\
    TRESUsageOutAve,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutMin,\
    TRESUsageOutMinNode,TRESUsageOutMinTask,TRESUsageOutTot";
/// The format of `--pidformat`.
pub const PIDS: &str = "JobID,Nodelist,Pids";

static STEP_COLUMNS: &[Column<Cell>] = &[
    column("JobID", -12, |row, _| row.raw_id()),
    column("NTasks", 8, |row, _| row.job.size().tasks.to_string()),
    column("Nodelist", 20, |row, _| hostlist::fold(row.job.nodes())),
    column("Pids", 20, |row, _| pids(row)),
];

/// All columns of `sstat`.
pub static COLUMNS: [&[Column<Cell>]; 2] = [STEP_COLUMNS, task_columns::COLUMNS];

/// Returns the ids of the step's processes on the row's nodes.
fn pids(row: &Row) -> String {
    let processes = row.live.iter().flat_map(|live| &live.processes);
    let pids = processes
        .filter(|processes| row.job.nodes().any(|node| *node == processes.node))
        .flat_map(|processes| &processes.pids);
    pids.map(ToString::to_string).collect::<Vec<_>>().join(",")
}
