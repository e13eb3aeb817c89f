//! Gives a step its job's view, or in a job that is not contained a view of its own.

use turno_model::bytes::ByteString;
use turno_model::job::Job;
use turno_model::problem::Problem;
use turno_model::spec::{Program, Task, View};

use super::job::{other_view, refuse_module};
use super::streams::{self, TaskStreams};
use super::{ViewOptions, add_mount, leave_workdir};
use crate::problems::refuse;

/// Sets the view of a step's task. `scratch` is the job's `$TMPDIR` where `srun` runs.
pub fn choose(
    task: &mut Task,
    options: &ViewOptions,
    job: &Job,
    scratch: Option<&ByteString>,
) -> Result<(), Problem> {
    let is_contained = job.spec.task.is_contained();
    if is_contained {
        refuse_module(task)?;
    }
    if task.sandboxed || matches!(task.program, Program::Module(_)) {
        return options.refuse_without_view(task);
    }
    if options.contain && !is_contained {
        return refuse(
            "a step cannot be contained unless its job is; give --contain to sbatch or salloc",
        );
    }

    let mut view = match job.spec.task.view.as_deref() {
        Some(view) if options.are_met_by(view) => {
            streams::resolve_parents(task);
            view.clone()
        }
        Some(_) if is_contained => return Err(other_view()),
        Some(view) if options.image.is_none() => widened(view, task, options)?,
        None if options.image.is_none() => return options.refuse_without_view(task),
        _ => {
            leave_workdir(task, &job.spec.task);
            options.build(task, false)?
        }
    };

    let streams = TaskStreams {
        task,
        job: &job.spec,
        scratch,
    };
    // A step that names no image means to share the job's container, which cannot get more mounts.
    if options.image.is_none() && job.spec.task.view.as_deref() == Some(&view) {
        streams.check(&view)?;
    } else {
        streams.fit_into(&mut view)?;
    }
    task.view = Some(Box::new(view));
    Ok(())
}

/// Returns the view of a job in an image, with what a step's options add.
fn widened(of_job: &View, task: &mut Task, options: &ViewOptions) -> Result<View, Problem> {
    let mut view = of_job.clone();
    for mount in &options.mounts {
        add_mount(&mut view, mount.clone())?;
    }
    view.workdir = options.workdir.clone().or(view.workdir);
    view.mounts_home = options.mounts_home.unwrap_or(view.mounts_home);
    streams::resolve_parents(task);
    Ok(view)
}
