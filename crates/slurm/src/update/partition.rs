//! The settings of `scontrol update PartitionName=…`.

use turno_model::config::PartitionChange;

use super::Setting;
use crate::InputError;

/// Returns the change that the settings ask for. Only the state is set by command.
pub fn partition_change(settings: &[Setting]) -> Result<PartitionChange, InputError> {
    let mut state = None;
    for setting in settings {
        if setting.match_key(&["State"]).is_err() {
            return Err(setting.invalid(
                "only State can be set here; edit the configuration, and run `scontrol reconfigure`",
            ));
        }
        let parsed = setting.value.parse();
        state = Some(parsed.map_err(|_| setting.invalid("write UP, DOWN, DRAIN or INACTIVE"))?);
    }
    let state = state.ok_or_else(|| InputError::new("add State=UP, DOWN, DRAIN or INACTIVE"))?;
    Ok(PartitionChange { state })
}
