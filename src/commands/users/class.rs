//! `turno class`: creates a class, imports its students, shows their usage, and ends it.

use turno_client::Client;
use turno_model::people::{ClassChange, ClassMember, ClassView};
use turno_model::text::{self, count, printable};

use super::user::import::{self, ImportArgs};
use crate::exit::Status;
use crate::print::or_dash;
use crate::{clock, print};

/// Give a class of students access, follow their work, and end it (sponsors)
#[derive(clap::Args)]
pub struct ClassArgs {
    #[command(subcommand)]
    action: Action,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the classes that you sponsor or are in
    List,
    /// Show a class, with what its members have used
    Show {
        /// The class
        name: String,
    },
    /// Create a class
    #[command(visible_alias = "create")]
    Add(SettingArgs),
    /// Change a class; a new last day starts one that has ended again
    Set(SettingArgs),
    /// Add the people in a CSV file, make their accounts, and welcome them by mail
    Import {
        /// The class
        name: String,
        #[command(flatten)]
        list: ImportArgs,
    },
    /// Take someone out of a class
    Remove {
        /// The class
        name: String,
        /// The member
        user: String,
    },
    /// End a class now; those who have access only through it lose that, which is no sanction
    End {
        /// The class
        name: String,
    },
    /// Accept an invitation; the sponsor can then read your jobs in the class
    Join {
        /// The class
        name: String,
    },
    /// Leave a class, or decline an invitation
    Leave {
        /// The class
        name: String,
    },
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct SettingArgs {
    /// The class's short name, which is also its account, like ml-2030
    name: String,
    /// The last day, like 2030-12-31
    #[arg(long, visible_aliases = ["until", "expires"], value_name = "DATE")]
    ends: Option<String>,
    /// What the class is about [default: its name]
    #[arg(long)]
    title: Option<String>,
    /// Who manages the class (admins) [default: you]
    #[arg(long, value_name = "USER")]
    sponsor: Option<String>,
    /// The profile of its new students (admins) [default: the policy's class_profile]
    #[arg(long)]
    profile: Option<String>,
}

impl SettingArgs {
    fn change(&self) -> ClassChange {
        ClassChange {
            name: None,
            title: self.title.clone(),
            ends: self.ends.clone(),
            sponsor: self.sponsor.clone(),
            profile: self.profile.clone(),
        }
    }
}

pub async fn main(ClassArgs { action, json }: ClassArgs) -> Status {
    let client = &Client::from_environment()?;
    let view = match action {
        Action::List if json => return print::json(&client.classes().await?),
        Action::List => return list(client.classes().await?),
        Action::Show { name } if !json => return details(client.class(&name).await?),
        Action::Show { name } => client.class(&name).await?,
        Action::Add(args) => {
            anyhow::ensure!(
                args.ends.is_some(),
                "give the last day, like --ends 2030-12-31"
            );
            let change = ClassChange {
                name: Some(args.name.clone()),
                ..args.change()
            };
            client.add_class(&change).await?
        }
        Action::Set(args) => client.change_class(&args.name, &args.change()).await?,
        Action::Import { name, list } => {
            return import::main(client, list, Some(&name), json).await;
        }
        Action::Remove { name, user } => return remove(client, &name, &user).await,
        Action::Leave { name } => {
            return remove(client, &name, &crate::filter::current_user()).await;
        }
        Action::End { name } => client.end_class(&name).await?,
        Action::Join { name } => client.join_class(&name).await?,
    };
    if json {
        return print::json(&view);
    }
    print::text(&summary(&view))
}

async fn remove(client: &Client, class: &str, user: &str) -> Status {
    client.remove_class_member(class, user).await?;
    print::text(&format!("{user} is no longer in {class}.\n"))
}

fn end_of(view: &ClassView) -> String {
    let verb = if view.class.has_ended {
        "ended"
    } else {
        "ends"
    };
    format!(
        "{verb} {}",
        text::end_time(view.class.ends, &clock::now().zone)
    )
}

fn summary(view: &ClassView) -> String {
    let class = &view.class;
    let mut line = format!("{}: {}", class.name, printable(&class.title));
    line += &format!(", sponsor {}, {}", class.sponsor, end_of(view));
    if view.may_manage {
        line += &format!(", {}", count(class.members.len() as u64, "member"));
    }
    line + "\n"
}

fn list(classes: Vec<ClassView>) -> Status {
    let row = |view: ClassView| {
        let end = end_of(&view);
        let class = view.class;
        [
            class.name,
            class.sponsor,
            or_dash(class.profile),
            end,
            class.title,
        ]
    };
    print::table(
        ["CLASS", "SPONSOR", "PROFILE", "END", "TITLE"],
        classes.into_iter().map(row),
    )
}

fn details(view: ClassView) -> Status {
    print::text(&summary(&view))?;
    let total = ClassMember {
        jobs: view.people.iter().map(|member| member.jobs).sum(),
        cpu_hours: view.people.iter().fold(0.0, |sum, it| sum + it.cpu_hours),
        gpu_hours: view.people.iter().fold(0.0, |sum, it| sum + it.gpu_hours),
        ..ClassMember::default()
    };
    let usage = |member: &ClassMember| {
        let hours = [member.cpu_hours, member.gpu_hours].map(|hours| format!("{hours:.1}"));
        [member.jobs.to_string()].into_iter().chain(hours)
    };

    let titles = [
        "USER",
        "STANDING",
        "NAME",
        "EMAIL",
        "JOBS",
        "CPU_HOURS",
        "GPU_HOURS",
    ];
    let mut rows = vec![print::title_row(&titles)];
    for member in &view.people {
        let person = [
            member.name.clone(),
            member.standing.to_string(),
            or_dash(member.full_name.as_ref()),
            or_dash(member.email.as_ref()),
        ];
        rows.push(person.into_iter().chain(usage(member)).collect());
    }
    let label = ["total", "", "", ""].map(str::to_owned);
    rows.push(label.into_iter().chain(usage(&total)).collect());
    print::columns(&rows, 4)
}
