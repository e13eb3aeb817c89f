-- The user whose main address a mail goes to, so that it follows a change of that address.
-- It is null for mail that is meant for the address itself, such as a link to sign in.
ALTER TABLE outbox ADD COLUMN user_name TEXT;
