//! The `[scheduler]`, `[priority]`, `[billing]` and `[licenses]` sections, and the top-level
//! timeouts that the scheduler uses.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;
use turno_model::config_error::{ConfigError, SpannedQuantity, SpannedText};
use turno_model::request::Amounts;
use turno_model::scheduling::{Billing, Prices, Scheduling};
use turno_model::text;
use turno_slurm::gres;

use crate::file::File;
use crate::{accounts, groups, value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SchedulerSection {
    backfill: Option<bool>,
    half_life: Option<SpannedQuantity>,
    max_age: Option<SpannedQuantity>,
    preempt_grace: Option<SpannedQuantity>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BillingSection {
    cpu: Option<Spanned<f64>>,
    memory_gib: Option<Spanned<f64>>,
    gpu: Option<Spanned<f64>>,
    gpu_models: BTreeMap<String, Spanned<f64>>,
    currency: Option<SpannedText>,
}

/// Returns the scheduler's settings, with accounts and QOS, and the accounts' prices. `gpu_models`
/// is `None` if the workers detect the models, so that they cannot be checked here.
pub fn check(
    file: &File,
    gpu_models: Option<&[&str]>,
) -> Result<(Scheduling, Prices), ConfigError> {
    let section = &file.scheduler;
    let default = Scheduling::default();
    let node_timeout_s =
        value::period_s_or("node_timeout", &file.node_timeout, default.node_timeout_s)?;
    let mut settings = Scheduling {
        backfill: section.backfill.unwrap_or(default.backfill),
        half_life_s: value::period_s_or("half_life", &section.half_life, default.half_life_s)?,
        max_age_s: value::period_s_or("max_age", &section.max_age, default.max_age_s)?,
        preempt_grace_s: value::duration_s_or(
            "preempt_grace",
            &section.preempt_grace,
            default.preempt_grace_s,
        )?,
        kill_wait_s: kill_wait_s(file)?,
        node_timeout_s,
        node_requeue_after_s: node_requeue_after_s(file, node_timeout_s)?,
        weights: file.priority,
        groups: groups::check(&file.group)?,
        licenses: licenses(&file.licenses)?,
        billing: billing(&file.billing, &default.billing, gpu_models)?,
        ..default
    };

    let mut prices = Prices::default();
    if let Some(currency) = &file.billing.currency {
        let currency = text::printable(currency.get_ref());
        prices.currency = Some(text::shorten(&currency, 16).into_owned());
    }
    for section in &file.account {
        accounts::add_account(section, &mut settings, &mut prices)?;
    }
    for section in &file.qos {
        accounts::add_qos(section, &mut settings)?;
    }
    Ok((settings, prices))
}

/// Returns how long a job has between SIGTERM and SIGKILL.
pub fn kill_wait_s(file: &File) -> Result<u64, ConfigError> {
    value::duration_s_or(
        "kill_wait",
        &file.kill_wait,
        Scheduling::default().kill_wait_s,
    )
}

fn node_requeue_after_s(file: &File, node_timeout_s: u64) -> Result<Option<u64>, ConfigError> {
    let Some(setting) = &file.node_requeue_after else {
        return Ok(None);
    };
    let seconds = value::duration_s("node_requeue_after", setting)?;
    if seconds < node_timeout_s {
        let min = text::count(node_timeout_s, "second");
        let cause = format!("node_requeue_after must be at least node_timeout, which is {min}");
        return Err(ConfigError::at(setting, cause));
    }
    Ok(Some(seconds))
}

fn licenses(section: &BTreeMap<String, Spanned<u32>>) -> Result<Amounts, ConfigError> {
    let mut licenses = Amounts::new();
    for (name, count) in section {
        if !gres::is_license_name(name) {
            let cause =
                format!("licenses: {name:?} is no name; use letters, digits, -, _, . and @");
            return Err(ConfigError::at(count, cause));
        }
        licenses.insert(name.clone(), value::count(name, count, u32::MAX)?.into());
    }
    Ok(licenses)
}

fn billing(
    section: &BillingSection,
    default: &Billing,
    known_models: Option<&[&str]>,
) -> Result<Billing, ConfigError> {
    let model_weight = |(model, weight): (&String, &Spanned<f64>)| {
        if let Some(known_models) = known_models
            && !known_models
                .iter()
                .any(|known| known.eq_ignore_ascii_case(model))
        {
            let cause = format!("gpu_models: no [[node]] has a GPU of the model {model:?}");
            return Err(ConfigError::at(weight, cause));
        }
        Ok((model.to_lowercase(), value::amount("gpu_models", weight)?))
    };

    Ok(Billing {
        cpu: value::amount_or("cpu", &section.cpu, default.cpu)?,
        memory_gib: value::amount_or("memory_gib", &section.memory_gib, default.memory_gib)?,
        gpu: value::amount_or("gpu", &section.gpu, default.gpu)?,
        gpu_models: section
            .gpu_models
            .iter()
            .map(model_weight)
            .collect::<Result<_, _>>()?,
    })
}
