//! Tests user management, the policy and the audit log.

mod addresses;
mod audit;
mod classes;
mod containment_rules;
mod forbidden_uses;
mod grants;
mod groups;
mod people;
mod rules;
