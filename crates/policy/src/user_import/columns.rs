//! The columns of a user list: their titles in several languages, and how their cells are read.

use turno_model::people::{PersonChange, Role};

use super::dates::DateOrder;
use super::{dates, simplify};

/// What a column of a user list holds.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Column {
    User,
    FullName,
    FirstName,
    LastName,
    Email,
    Profile,
    Purpose,
    Sponsor,
    Expires,
    Language,
    Accounts,
    Shares,
    Roles,
}

/// Why a cell is refused. The message follows the cell's text.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CellError {
    #[error("is a spreadsheet's error; correct its formula")]
    Formula,
    #[error("is no date; write it like 2030-12-31")]
    Date,
    #[error("is no whole number of shares")]
    Shares,
    #[error("is not among user, sponsor, support, auditor and admin")]
    Role,
}

/// The titles of each column, as [`simplify`] leaves them.
const TITLES: [(Column, &str); 13] = [
    (
        Column::User,
        "user username userid login loginname netid unixname unixaccount usuario nomedeusuario \
         utilizador nomedeutilizador nombredeusuario utilisateur nomdutilisateur identifiant",
    ),
    (
        Column::FullName,
        "fullname name nome nomecompleto nombre nombrecompleto nombreyapellidos nom nomcomplet",
    ),
    (Column::FirstName, "firstname givenname prenom primeironome"),
    (
        Column::LastName,
        "lastname surname familyname sobrenome apellido apellidos nomdefamille",
    ),
    (
        Column::Email,
        "email mail emailaddress enderecodeemail correo correoelectronico courriel adresseemail",
    ),
    (Column::Profile, "profile perfil profil"),
    (
        Column::Purpose,
        "purpose finalidade finalidad objetivo proposito objectif",
    ),
    (
        Column::Sponsor,
        "sponsor supervisor advisor adviser orientador responsavel responsable tutor encadrant",
    ),
    (
        Column::Expires,
        "expires expiry expirydate expiration expirationdate enddate validuntil validade \
         expiracao datadeexpiracao datadevalidade vencimento vencimiento fechadevencimiento \
         caducidad fechadecaducidad datedexpiration datedefin",
    ),
    (Column::Language, "language lang idioma lingua langue"),
    (Column::Accounts, "account accounts conta cuenta compte"),
    (Column::Shares, "shares"),
    (Column::Roles, "role roles papel papeis rol"),
];

/// The names of each language, as [`simplify`] leaves them.
const LANGUAGES: [(&str, &str); 4] = [
    ("en", "english ingles anglais"),
    ("pt", "portuguese portugues portugais"),
    ("es", "spanish espanol espanhol espagnol"),
    ("fr", "french francais frances"),
];

/// Returns the key of the entry that lists `text` among its names.
fn look_up<Key: Copy>(table: &[(Key, &str)], text: &str) -> Option<Key> {
    let simplified = simplify(text);
    let (key, _) = table
        .iter()
        .find(|(_, names)| names.split(' ').any(|name| name == simplified))?;
    Some(*key)
}

/// Returns what each column holds if the row is a header, which it is if it has a column for the
/// user name. A column titled "name" serves as that if there is no other.
pub fn from_titles(titles: &[String]) -> Option<Vec<Option<Column>>> {
    let mut columns: Vec<_> = titles.iter().map(|title| look_up(&TITLES, title)).collect();
    if !columns.contains(&Some(Column::User)) {
        let index = titles.iter().position(|title| simplify(title) == "name")?;
        columns[index] = Some(Column::User);
    }
    Some(columns)
}

impl Column {
    /// Sets this column's field of `person` from a cell that is not empty.
    pub(super) fn apply(
        self,
        cell: &str,
        order: DateOrder,
        person: &mut PersonChange,
    ) -> Result<(), CellError> {
        if cell.starts_with('#') && (cell == "#N/A" || cell.ends_with(['!', '?'])) {
            return Err(CellError::Formula);
        }

        let items = cell.split([',', ';', ' ']).filter(|item| !item.is_empty());
        match self {
            Self::User => person.name = Some(cell.to_owned()),
            Self::FirstName => person.full_name = Some(prepend_name(cell, person.full_name.take())),
            Self::FullName | Self::LastName => {
                person.full_name = Some(append_name(person.full_name.take(), cell))
            }
            Self::Email => person.email = Some(cell.to_owned()),
            Self::Profile => person.profile = Some(cell.to_owned()),
            Self::Purpose => person.purpose = Some(cell.to_owned()),
            Self::Sponsor => person.sponsor = Some(cell.to_owned()),
            Self::Expires => {
                let date = dates::parse(cell, order).ok_or(CellError::Date)?;
                person.expires = Some(date.to_string());
            }
            Self::Language => person.language = Some(language_code(cell)),
            Self::Accounts => person.accounts = Some(items.map(Into::into).collect()),
            Self::Shares => person.shares = Some(parse_shares(cell)?),
            Self::Roles => person.roles = Some(items.map(parse_role).collect::<Result<_, _>>()?),
        }
        Ok(())
    }
}

/// Puts a first name before the name from earlier columns, unless that includes it.
fn prepend_name(first_name: &str, earlier: Option<String>) -> String {
    match earlier {
        Some(earlier) if earlier.contains(first_name) => earlier,
        Some(earlier) => format!("{first_name} {earlier}"),
        None => first_name.to_owned(),
    }
}

/// Puts a name after the name from earlier columns, unless either includes the other.
fn append_name(earlier: Option<String>, name: &str) -> String {
    match earlier {
        Some(earlier) if earlier.contains(name) => earlier,
        Some(earlier) if !name.contains(&earlier) => format!("{earlier} {name}"),
        _ => name.to_owned(),
    }
}

fn language_code(cell: &str) -> String {
    match look_up(&LANGUAGES, cell) {
        Some(code) => code.to_owned(),
        None => cell.to_lowercase().replace('_', "-"),
    }
}

/// Parses a whole number, which a spreadsheet may have saved as `3.0` or `3,0`.
fn parse_shares(cell: &str) -> Result<u32, CellError> {
    let digits = cell
        .strip_suffix(".0")
        .or(cell.strip_suffix(",0"))
        .unwrap_or(cell);
    digits.parse().map_err(|_| CellError::Shares)
}

fn parse_role(name: &str) -> Result<Role, CellError> {
    serde_json::from_value(name.to_lowercase().into()).map_err(|_| CellError::Role)
}
