//! Points a step at this node's scratch directory.
//!
//! A job's `$TMPDIR` has a different path on each node. The script expands it on its own node, as in
//! `srun $TMPDIR/solver`, and means each task's own.

use std::path::Path;

use memchr::memmem;
use turno_model::bytes::ByteString;
use turno_model::link::Launch;

/// Replaces the scratch directory of the node that started the step with `own`, wherever the step's
/// command, files and variables have it. The head passes that directory in `SLURM_TMPDIR`.
pub fn localize(launch: &mut Launch, own: &Path) {
    let Some(origin) = launch.environment.get("SLURM_TMPDIR").map(<[u8]>::to_vec) else {
        return;
    };
    let name_start = format!("/{}-", launch.run.job);
    if memmem::find(&origin, name_start.as_bytes()).is_none() {
        return;
    }

    let task = &mut launch.task;
    let mut texts = vec![&mut launch.environment.0, &mut task.chdir];
    texts.extend(&mut task.argv);
    texts.extend(&mut task.streams.input);
    texts.extend(&mut task.streams.output);
    texts.extend(&mut task.streams.error);
    if let Some(ranks) = &mut launch.ranks {
        let setup = &mut ranks.setup;
        texts.extend(&mut setup.prolog);
        texts.extend(&mut setup.epilog);
        texts.extend((setup.programs.iter_mut()).flat_map(|program| &mut program.command));
    }
    let own = own.as_os_str().as_encoded_bytes();
    for text in texts {
        *text = replace(text, &origin, own);
    }
    for mount in task.view.iter_mut().flat_map(|view| &mut view.mounts) {
        mount.host = replace(&mount.host, &origin, own);
        mount.guest = replace(mount.guest.as_bytes(), &origin, own).to_string();
    }
}

fn replace(text: &[u8], old: &[u8], new: &[u8]) -> ByteString {
    let mut replaced = Vec::with_capacity(text.len());
    let mut copied = 0;
    for start in memmem::find_iter(text, old) {
        replaced.extend(&text[copied..start]);
        replaced.extend(new);
        copied = start + old.len();
    }
    replaced.extend(&text[copied..]);
    replaced.into()
}
