//! The commands for a user's account and the help desk. `user` and `ticket` have subcommands for
//! staff too.

pub mod cite;
pub mod class;
pub mod login;
pub mod logout;
pub mod publication;
pub mod report;
pub mod rules;
pub mod ticket;
pub mod token;
pub mod user;
