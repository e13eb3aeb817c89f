-- What format 6 adds. Every later version must read these rows whole.
INSERT INTO notices (id, user_name, recipient, job, attempt, event, state, at_ms) VALUES (1, 'root', 'ann@example.org', 1, 0, '"ended"', 'COMPLETED', 1798236464873);
INSERT INTO allowances (name, whole_ms) VALUES ('acknowledging root', 1798238263766);
INSERT INTO allowances (name, whole_ms) VALUES ('writing by mail', 1798236524597);
INSERT INTO allowances (name, whole_ms) VALUES ('relaying 3', 1798237064597);
INSERT INTO allowances (name, whole_ms) VALUES ('acknowledging a@uni.example', 1798237364597);
INSERT INTO allowances (name, whole_ms) VALUES ('acknowledging', 1798236584597);
INSERT INTO allowances (name, whole_ms) VALUES ('relaying 4', 1798237064922);
INSERT INTO tickets (id, state, kind, requester, assignee, cause, due_ms, record) VALUES (1, 'open', 'limit', 'root', 'root', NULL, 1798495663766, '{"id":1,"subject":"More","kind":"limit","state":"open","priority":"normal","requester":"root","copied":[],"assignee":"root","job":null,"wish":{"rule":"researcher-limits","max":{"job_gpus":4},"until":"2031-01-01T00:00:00Z"},"opened":"2026-12-25T22:07:43.766532397Z","updated":"2026-12-25T22:07:44.324278876Z","unanswered_since":"2026-12-25T22:07:43.766532397Z","due":"2026-12-28T22:07:43.766532397Z"}');
INSERT INTO tickets (id, state, kind, requester, assignee, cause, due_ms, record) VALUES (2, 'closed', 'help', 'root', NULL, NULL, NULL, '{"id":2,"subject":"Again","kind":"help","state":"closed","priority":"normal","requester":"root","copied":[],"assignee":null,"job":null,"merged_into":1,"opened":"2026-12-25T22:07:44.229102593Z","updated":"2026-12-25T22:07:44.324278876Z","unanswered_since":null,"due":null}');
INSERT INTO tickets (id, state, kind, requester, assignee, cause, due_ms, record) VALUES (3, 'open', 'help', 'a@uni.example', NULL, NULL, 1798495664597, '{"id":3,"subject":"Ayúdame con la partición","kind":"help","state":"open","priority":"normal","requester":"a@uni.example","copied":[],"assignee":null,"job":null,"opened":"2026-12-25T22:07:44.597582931Z","updated":"2026-12-25T22:07:44.597582931Z","unanswered_since":"2026-12-25T22:07:44.597582931Z","due":"2026-12-28T22:07:44.597582931Z"}');
INSERT INTO tickets (id, state, kind, requester, assignee, cause, due_ms, record) VALUES (4, 'open', 'node', NULL, NULL, 'drain fans', 1798322864922, '{"id":4,"subject":"n1 drained: fans","kind":"node","state":"open","priority":"high","requester":null,"copied":[],"assignee":null,"job":null,"cause":"drain fans","opened":"2026-12-25T22:07:44.922335634Z","updated":"2026-12-25T22:07:44.922335634Z","unanswered_since":"2026-12-25T22:07:44.922335634Z","due":"2026-12-26T22:07:44.922335634Z"}');
INSERT INTO ticket_people (ticket, party) VALUES (2, 'root');
INSERT INTO ticket_people (ticket, party) VALUES (1, 'root');
INSERT INTO ticket_people (ticket, party) VALUES (3, 'a@uni.example');
INSERT INTO ticket_messages (id, ticket, is_internal, words, record) VALUES (1, 1, 0, 'more
for a paper
a.txt', '{"id":1,"at":"2026-12-25T22:07:43.766532397Z","author":"root","kind":"text","via":"turno","from_staff":false,"internal":false,"automatic":false,"unproven":false,"text":"For a paper","attachments":[{"id":1,"name":"a.txt","bytes":5}]}');
INSERT INTO ticket_messages (id, ticket, is_internal, words, record) VALUES (2, 1, 1, 'more
hush', '{"id":2,"at":"2026-12-25T22:07:44.0500835Z","author":"root","kind":"text","via":"turno","from_staff":false,"internal":true,"automatic":false,"unproven":false,"text":"hush","attachments":[]}');
INSERT INTO ticket_messages (id, ticket, is_internal, words, record) VALUES (3, 1, 1, 'more
assigned it to root', '{"id":3,"at":"2026-12-25T22:07:44.170039434Z","author":"root","kind":"event","via":"turno","from_staff":false,"internal":true,"automatic":false,"unproven":false,"text":"assigned it to root","attachments":[]}');
INSERT INTO ticket_messages (id, ticket, is_internal, words, record) VALUES (4, 1, 0, 'again
twice', '{"id":4,"at":"2026-12-25T22:07:44.229102593Z","author":"root","kind":"text","via":"turno","from_staff":false,"internal":false,"automatic":false,"unproven":false,"text":"twice","attachments":[]}');
INSERT INTO ticket_messages (id, ticket, is_internal, words, record) VALUES (5, 1, 0, 'more
merged ticket 2 (again) into it', '{"id":5,"at":"2026-12-25T22:07:44.324278876Z","author":"root","kind":"event","via":"turno","from_staff":false,"internal":false,"automatic":false,"unproven":false,"text":"merged ticket 2 (Again) into it","attachments":[]}');
INSERT INTO ticket_messages (id, ticket, is_internal, words, record) VALUES (6, 3, 0, 'ayudame con la particion
mi trabajo no arranco. ¿que hago manana?', '{"id":6,"at":"2026-12-25T22:07:44.597582931Z","author":"a@uni.example","kind":"text","via":"mail","from_staff":false,"internal":false,"automatic":false,"unproven":true,"text":"Mi trabajo no arrancó. ¿Qué hago mañana?","attachments":[]}');
INSERT INTO ticket_messages (id, ticket, is_internal, words, record) VALUES (7, 4, 0, 'n1 drained: fans
root drained n1: fans

when it is mended: scontrol update nodename=n1 state=resume', '{"id":7,"at":"2026-12-25T22:07:44.922335634Z","author":"(turno)","kind":"text","via":"turno","from_staff":false,"internal":false,"automatic":false,"unproven":false,"text":"root drained n1: fans\n\nWhen it is mended: scontrol update NodeName=n1 State=RESUME","attachments":[]}');
INSERT INTO attachments (id, content) VALUES (1, CAST('data
' AS {bytes}));
INSERT INTO marks (name, ticket, is_internal) VALUES ('message-id 3e90efcedc5faa1c771bb52784484e3073ca39d9ee2d77f88646aa172f3d1660', 3, 0);
INSERT INTO marks (name, ticket, is_internal) VALUES ('mail 833dfe9b7e68923497433cc234f38abbbb7ae2ddec935d580954572799986572', 3, 0);
INSERT INTO marks (name, ticket, is_internal) VALUES ('mail a540754ca94a3e1cdcffc4f5bba802dbe56b1d813e61e058a46faf67fd1e1130', NULL, 0);
INSERT INTO strays (id, bounced, size, record, message) VALUES (1, 'a@uni.example', 506, '{"id":1,"at":"2026-12-25T22:07:44.700640208Z","from":"mailer-daemon@uni.example","subject":"Undelivered mail","why":"5.2.2 The mailbox is full.","bounced":"a@uni.example"}', CAST('Return-Path: <>
From: Mail Delivery System <MAILER-DAEMON@uni.example>
To: support@lab.example
Subject: Undelivered mail
Date: Tue, 3 Mar 2026 09:15:00 -0300
Message-ID: <bounce@mail.example>
MIME-Version: 1.0
Content-Type: multipart/report; report-type=delivery-status; boundary=b

--b
Content-Type: text/plain

The mailbox is full.
--b
Content-Type: message/delivery-status

Reporting-MTA: dns; uni.example

Final-Recipient: rfc822; a@uni.example
Action: failed
Status: 5.2.2
--b--
' AS {bytes}));
INSERT INTO canned_answers (name, record) VALUES ('hello', '{"text":"Dear {name}"}');
INSERT INTO troubles (name, record) VALUES ('n1', '{"drain":"drain fans"}');
