//! `turno uploads`: the directories that `turno submit --upload` has made on the cluster.

use turno_client::Client;
use turno_model::files::StoredUpload;
use turno_model::problem::ProblemKind;
use turno_model::text;

use crate::exit::Status;
use crate::print;

/// List and remove your uploaded directories
#[derive(clap::Args)]
pub struct UploadsArgs {
    #[command(subcommand)]
    action: Option<Action>,
    /// List the uploads on this node, if the nodes share no disk
    #[arg(long, global = true)]
    node: Option<String>,
    /// Print the list as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List your uploads, oldest first
    List,
    /// Delete uploads, with everything that jobs have written in them
    Remove {
        /// Their ids, from `turno uploads list`
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

pub async fn main(UploadsArgs { action, node, json }: UploadsArgs) -> Status {
    let client = Client::from_environment()?;
    if let Some(Action::Remove { ids }) = action {
        return remove(&client, &ids).await;
    }
    let uploads = client.uploads(node.as_deref()).await?;
    let row = |StoredUpload {
                   id,
                   folder,
                   holds,
                   job,
               }| {
        [
            id,
            holds.files.to_string(),
            text::size(holds.bytes as usize),
            folder.to_string(),
            job.map(|job| format!("{} {}", job.id, job.name))
                .unwrap_or_default(),
        ]
    };
    if json {
        print::json(&uploads)
    } else {
        print::table(
            ["ID", "FILES", "SIZE", "FOLDER", "JOB"],
            uploads.into_iter().map(row),
        )
    }
}

/// Removes each upload. One that does not exist does not stop the others.
async fn remove(client: &Client, ids: &[String]) -> Status {
    let mut status = 0;
    for id in ids {
        match client.remove_upload(id).await {
            Ok(()) => {}
            Err(error) if error.is(ProblemKind::NotFound) => {
                print::note("turno uploads", &format!("error: {error}"));
                status = 1;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(status)
}
