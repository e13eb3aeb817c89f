//! Fills the form in from an earlier app, so that it can be started again.

use serde_json::{Value, json};
use turno_model::app::AppView;
use turno_model::view::JobView;
use turno_slurm::gres;

use crate::web::pages::submit::options::suggested_fields;

/// Returns the form's fields for an app. `changes` are options of `sbatch` that replace its own.
pub fn fields(app: &AppView, changes: Option<&str>) -> Value {
    let job = &app.job;
    let mut options = size_options(job);
    options.extend(changes.map(str::to_owned));
    let mut fields = suggested_fields(Some(&options.join(" ")));
    fields["size"] = json!([""]);
    fields["contain"] = json!([job.contained.to_string()]);

    let Some(details) = &job.details else {
        return fields;
    };
    // The script's arguments are the environment, and then the app's own.
    let mut arguments = details
        .argv
        .iter()
        .skip(1)
        .map(|word| word.to_string_lossy());
    fields["environment"] = json!([arguments.next().unwrap_or_default()]);
    let arguments: Vec<_> = arguments.map(|word| escaped(&word)).collect();
    fields["arguments"] = json!([arguments.join(" ")]);
    fields["chdir"] = json!([details.chdir.to_string_lossy()]);
    fields["container-image"] = json!([details.container_image.as_deref().unwrap_or_default()]);
    let mut others = fields["options"][0].as_str().unwrap_or_default().to_owned();
    for mount in details.mounts.iter().filter(|it| it.host != details.chdir) {
        let mode = if mount.read_only { ":ro" } else { "" };
        let option = format!("--mount={}:{}{mode}", mount.host, mount.guest);
        others += &format!(" {}", escaped(&option));
    }
    if details.container_mount_home {
        others += " --container-mount-home";
    }
    fields["options"] = json!([others.trim()]);
    fields
}

/// Returns the options that ask for a job's resources again, in the same account.
fn size_options(job: &JobView) -> Vec<String> {
    let request = &job.request;
    let size = job.size();
    let mut options = vec![
        format!("--cpus-per-task={}", size.cpus),
        format!("--mem={}", memory_text(size.memory_mib)),
    ];
    if let [partition] = &request.partitions[..] {
        options.push(format!("--partition={partition}"));
    }
    if let Some(seconds) = job.time_limit_s {
        options.push(format!("--time={}", time_text(seconds)));
    }
    if let Some(gpus) = &request.gpus {
        options.push(match &gpus.model {
            Some(model) => format!("--gpus={model}:{}", size.gpus),
            None => format!("--gpus={}", size.gpus),
        });
    }
    if let Some(mib) = request.gpu_memory_mib {
        options.push(format!("--gpu-memory={}", memory_text(mib)));
    }
    let resources = request.gres_with_shards();
    if !resources.is_empty() {
        options.push(format!("--gres={}", gres::list(&resources)));
    }
    for (option, value) in [
        ("--account", &job.account),
        ("--qos", &job.qos),
        ("--reservation", &job.reservation),
    ] {
        if let Some(value) = value {
            options.push(format!("{option}={}", escaped(value)));
        }
    }
    options
}

/// Returns a time limit as people write it: `4h`, `90m` or `45s`.
pub fn time_text(seconds: u64) -> String {
    if seconds.is_multiple_of(3600) {
        format!("{}h", seconds / 3600)
    } else if seconds.is_multiple_of(60) {
        format!("{}m", seconds / 60)
    } else {
        format!("{seconds}s")
    }
}

fn memory_text(mib: u64) -> String {
    if mib.is_multiple_of(1024) {
        format!("{}G", mib / 1024)
    } else {
        format!("{mib}M")
    }
}

/// Returns a word in the form in which a field of several words reads it back unchanged.
fn escaped(word: &str) -> String {
    if word.is_empty() {
        return "\"\"".to_owned();
    }
    let mut text = String::new();
    for c in word.chars() {
        if !c.is_alphanumeric() && !"-_=:,./@+%".contains(c) {
            text.push('\\');
        }
        text.push(c);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escaped_word_is_read_back_unchanged() {
        let word = "--mount=/home/ann/Tese \"é\" #1/it's\\:/data";
        let words = turno_slurm::script::split_words(&escaped(word), Some('#'));
        assert_eq!(words.unwrap(), [word]);
    }
}
