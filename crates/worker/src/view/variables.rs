//! Fits a launch's environment and working directory to its view.

use std::path::Path;

use turno_model::bytes::ByteString;
use turno_model::environment::{EXPORTED_NAMES, Environment};
use turno_model::link::Launch;

use super::commands::{COMMANDS_PATH, SOCKET_DIRECTORY};
use super::{BuiltView, ViewPlan, gpu_driver};
use crate::supervisor::messages::Assignment;

/// Names the job and the image whose variables are set. A step that a script starts from inside
/// that image keeps the changes that the script has made to them.
const IMAGE_MARKER: &str = "TURNO_IMAGE";

/// The variables that an image must not replace, besides those of Slurm.
const JOBS_OWN: [&str; 4] = [
    "HOME",
    "TMPDIR",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
];

/// Changes an assignment so that its program finds the image's software and turno's commands.
pub fn apply(assignment: &mut Assignment, built: &BuiltView, plan: &ViewPlan) {
    assignment.commands = COMMANDS_PATH.into();
    let launch = &mut assignment.launch;
    if let Some(image) = &built.view.image {
        let marker = format!("{} {image}", launch.run.job);
        if launch.environment.get(IMAGE_MARKER) != Some(marker.as_bytes()) {
            add_image_variables(&mut launch.environment, built);
            launch.environment.push(IMAGE_MARKER, marker.as_bytes());
        }
    }
    enter_workdir(launch, built);
    // `sbcast` runs turno itself, which in an image needs the node's loader.
    if launch.task.argv[0].path() == Path::new("/proc/self/exe") {
        launch.task.argv[0] = ByteString::from_os(Path::new(COMMANDS_PATH).join("turno"));
    }

    let environment = &mut launch.environment;
    if let Some(path) = environment.get("PATH")
        && !path.starts_with(COMMANDS_PATH.as_bytes())
    {
        let path = [COMMANDS_PATH.as_bytes(), path].join(&b':');
        environment.push("PATH", &path);
    }
    let name = match plan.head_socket.file_name() {
        Some(name) if !built.view.is_contained => name,
        _ => "head.sock".as_ref(),
    };
    let socket = Path::new(SOCKET_DIRECTORY).join(name);
    environment.push("TURNO_HEAD", socket.as_os_str().as_encoded_bytes());
}

fn add_image_variables(environment: &mut Environment, built: &BuiltView) {
    let exported = String::from_utf8_lossy(environment.get(EXPORTED_NAMES).unwrap_or_default());
    let exported: Vec<_> = exported.split(',').map(str::to_owned).collect();
    let is_exported = |name: &str| exported.iter().any(|it| it == name);
    // The node's PATH means nothing in an image that sets none.
    if !is_exported("PATH") {
        environment.push("PATH", turno_sys::SYSTEM_PATH.as_bytes());
    }
    for variable in &built.image_variables {
        if let Some((name, value)) = variable.split_once('=')
            && !JOBS_OWN.contains(&name)
            && !is_exported(name)
            && !name.starts_with("SLURM_")
            && !variable.contains('\0')
        {
            environment.push(name, value.as_bytes());
        }
    }
    if built.has_gpu_driver {
        append_directory(environment, "PATH", gpu_driver::PROGRAM_PATH);
        append_directory(environment, "LD_LIBRARY_PATH", gpu_driver::LIBRARY_PATH);
    }
}

fn append_directory(environment: &mut Environment, name: &str, directory: &str) {
    let list = match environment.get(name) {
        Some(list) if !list.is_empty() => [list, directory.as_bytes()].join(&b':'),
        _ => directory.into(),
    };
    environment.push(name, &list);
}

/// Applies `--container-workdir`, unless a step has been started from another directory than the
/// job.
fn enter_workdir(launch: &mut Launch, built: &BuiltView) {
    if let Some(workdir) = &built.view.workdir
        && let Some(first) = built.view.mounts.first()
        && first.host == launch.task.chdir
    {
        launch.task.chdir = workdir.clone();
    }
}
