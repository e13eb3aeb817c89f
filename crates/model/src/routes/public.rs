//! The table of the routes in the OpenAPI document, which also describes their queries.

use std::collections::BTreeMap;

use super::{NoBody, NoContent, RawBytes, Upgrade};
use crate::accounting::{Explanation, ReportRow, ShareView};
use crate::announcement::{Announced, Announcements, NewAnnouncement};
use crate::app::{AppCatalog, AppExtension, AppLink, AppLinkRequest, AppRequest, AppView};
use crate::audit::{AuditPage, AuditReport, AuditStatus, Verification};
use crate::committee::CommitteeReport;
use crate::config::{PartitionChange, ReconfigureRequest, Reconfigured};
use crate::database::{RestoreRequest, RestoreResult};
use crate::doctor::DoctorReport;
use crate::files::{DiskAmount, JobFiles, StoredUpload, Upload, UploadRequest};
use crate::joined_node::{Invitation, InvitationRequest, JoinedNodeView};
use crate::live_usage::LiveUsage;
use crate::login::{
    LinkRequest, LoginAnswer, LoginClaim, LoginOffer, LoginRequest, Revocation, SignInLink,
};
use crate::mail::{IngestResponse, OutboxSelection, UndeliveredItem, UnmatchedMail};
use crate::people::{
    AcceptRulesRequest, AccountRecord, AddressConfirmation, Case, ClassChange, ClassView,
    CloseCaseRequest, Exception, Import, Imported, PersonChange, PersonView, Publication,
    PublicationChange, ReasonBody, Sanction,
};
use crate::pilot::PilotView;
use crate::plot::Samples;
use crate::policy::{DraftResult, Policy, PolicyDraft, Reloaded, RulesView};
use crate::reservation::Reservation;
use crate::sign_in::{SignInView, WaitingLogin};
use crate::step::StepRecord;
use crate::submission::{
    Cancellation, JobChange, NodeChange, RerunRequest, Submission, TokenRequest,
};
use crate::summary::SummaryPage;
use crate::ticket::{
    Approval, CannedAnswer, JobReport, Merge, NewTicket, TicketChange, TicketPage, TicketReply,
    TicketView,
};
use crate::view::{
    Cancelled, Changed, ClusterView, JobPage, JobView, ModuleReceipt, Receipt, StepReceipt,
    TokenView,
};

define_documented_routes! {
    // Jobs
    list_jobs(): GET "/api/v1/jobs", NoBody => JobPage;
    list_job_summaries(): GET "/api/v1/queue", NoBody => SummaryPage;
    submit_job(): POST "/api/v1/jobs", Submission => Receipt;
    upload_module(): POST "/api/v1/modules", RawBytes => ModuleReceipt;
    get_job(id): GET "/api/v1/jobs/{id}", NoBody => JobView;
    update_job(id): PATCH "/api/v1/jobs/{id}", JobChange => Changed;
    cancel_job(id): DELETE "/api/v1/jobs/{id}", NoBody => Cancelled;
    cancel_jobs(): POST "/api/v1/cancellations", Cancellation => Cancelled;
    hold_job(id): POST "/api/v1/jobs/{id}/hold", NoBody => Changed;
    release_job(id): POST "/api/v1/jobs/{id}/release", NoBody => Changed;
    requeue_job(id): POST "/api/v1/jobs/{id}/requeue", NoBody => Changed;
    suspend_job(id): POST "/api/v1/jobs/{id}/suspend", NoBody => Changed;
    resume_job(id): POST "/api/v1/jobs/{id}/resume", NoBody => Changed;
    rerun_job(id): POST "/api/v1/jobs/{id}/rerun", RerunRequest => Receipt;
    find_submission(key): GET "/api/v1/submissions/{key}", NoBody => Receipt;
    count_tasks(id): GET "/api/v1/jobs/{id}/tasks", NoBody => BTreeMap<String, i64>;
    wait_for_job(id): GET "/api/v1/jobs/{id}/wait", NoBody => JobView;
    explain_job(id): GET "/api/v1/jobs/{id}/why", NoBody => Explanation;
    attach_to_job(id): GET "/api/v1/jobs/{id}/attach", NoBody => Upgrade;
    job_output(id): GET "/api/v1/jobs/{id}/output", NoBody => RawBytes;
    job_script(id): GET "/api/v1/jobs/{id}/script", NoBody => RawBytes;
    job_samples(id): GET "/api/v1/jobs/{id}/samples", NoBody => Samples;
    job_usage(id): GET "/api/v1/jobs/{id}/usage", NoBody => LiveUsage;
    job_report(id): GET "/api/v1/jobs/{id}/report", NoBody => JobReport;
    list_steps(id): GET "/api/v1/jobs/{id}/steps", NoBody => Vec<StepRecord>;
    start_step(id): POST "/api/v1/jobs/{id}/steps", Submission => StepReceipt;
    stop_step(id, step): DELETE "/api/v1/jobs/{id}/steps/{step}", NoBody => NoContent;
    connect_to_job(id): GET "/api/v1/jobs/{id}/port", NoBody => Upgrade;

    // Apps
    app_catalog(): GET "/api/v1/app-catalog", NoBody => AppCatalog;
    list_apps(): GET "/api/v1/apps", NoBody => Vec<AppView>;
    start_app(): POST "/api/v1/apps", AppRequest => Receipt;
    get_app(id): GET "/api/v1/apps/{id}", NoBody => AppView;
    create_app_link(id): POST "/api/v1/apps/{id}/link", AppLinkRequest => AppLink;
    extend_app(id): POST "/api/v1/apps/{id}/extend", AppExtension => Changed;

    // Files
    list_job_files(id): GET "/api/v1/jobs/{id}/files", NoBody => JobFiles;
    job_file(id): GET "/api/v1/jobs/{id}/file", NoBody => RawBytes;
    job_archive(id): GET "/api/v1/jobs/{id}/archive", NoBody => RawBytes;
    list_uploads(): GET "/api/v1/uploads", NoBody => Vec<StoredUpload>;
    create_upload(): POST "/api/v1/uploads", UploadRequest => Upload;
    delete_upload(id): DELETE "/api/v1/uploads/{id}", NoBody => NoContent;
    put_upload_archive(id): PUT "/api/v1/uploads/{id}/archive", RawBytes => DiskAmount;
    put_upload_file(id): PUT "/api/v1/uploads/{id}/file", RawBytes => DiskAmount;

    // The cluster
    get_cluster(): GET "/api/v1/cluster", NoBody => ClusterView;
    change_nodes(): PATCH "/api/v1/nodes", NodeChange => Changed;
    change_partition(name): PATCH "/api/v1/partitions/{name}", PartitionChange => Changed;
    reconfigure(): POST "/api/v1/configuration/reload", ReconfigureRequest => Reconfigured;
    list_joined_nodes(): GET "/api/v1/members", NoBody => Vec<JoinedNodeView>;
    invite_node(): POST "/api/v1/members", InvitationRequest => Invitation;
    revoke_joined_node(name): DELETE "/api/v1/members/{name}", NoBody => NoContent;
    list_pilots(): GET "/api/v1/pilots", NoBody => Vec<PilotView>;
    create_reservation(): POST "/api/v1/reservations", Reservation => Changed;
    replace_reservation(name): PUT "/api/v1/reservations/{name}", Reservation => Changed;
    delete_reservation(name): DELETE "/api/v1/reservations/{name}", NoBody => Changed;
    list_announcements(): GET "/api/v1/announcements", NoBody => Announcements;
    announce(): POST "/api/v1/announcements", NewAnnouncement => Announced;
    end_announcement(id): DELETE "/api/v1/announcements/{id}", NoBody => NoContent;
    doctor(): GET "/api/v1/checkup", NoBody => DoctorReport;
    restore_database(): POST "/api/v1/database/restore", RestoreRequest => RestoreResult;

    // Accounting
    list_shares(): GET "/api/v1/shares", NoBody => Vec<ShareView>;
    usage_report(): GET "/api/v1/report", NoBody => Vec<ReportRow>;
    committee_report(): GET "/api/v1/report/committee", NoBody => CommitteeReport;
    cluster_usage(): GET "/api/v1/cluster/usage", NoBody => ReportRow;
    put_account(name): PUT "/api/v1/accounts/{name}", AccountRecord => NoContent;
    delete_account(name): DELETE "/api/v1/accounts/{name}", NoBody => NoContent;

    // Users
    list_users(): GET "/api/v1/users", NoBody => Vec<PersonView>;
    add_user(): POST "/api/v1/users", PersonChange => PersonView;
    import_users(): POST "/api/v1/user-imports", Import => Imported;
    get_user(name): GET "/api/v1/users/{name}", NoBody => PersonView;
    change_user(name): PATCH "/api/v1/users/{name}", PersonChange => PersonView;
    confirm_address(name): POST "/api/v1/users/{name}/confirmed-addresses", AddressConfirmation => PersonView;
    grant_exception(name): POST "/api/v1/users/{name}/exceptions", Exception => PersonView;
    end_exception(name, rule): DELETE "/api/v1/users/{name}/exceptions/{rule}", NoBody => PersonView;
    measure_disk_usage(name): POST "/api/v1/users/{name}/measure", NoBody => PersonView;
    add_publication(name): POST "/api/v1/users/{name}/publications", Publication => PersonView;
    change_publication(name): PATCH "/api/v1/users/{name}/publications", PublicationChange => PersonView;
    add_sanction(name): POST "/api/v1/users/{name}/sanctions", Sanction => PersonView;
    request_access(): POST "/api/v1/access-requests", PersonChange => PersonView;
    withdraw_access_request(name): DELETE "/api/v1/access-requests/{name}", NoBody => NoContent;
    confirm_access(name): POST "/api/v1/access-requests/{name}/confirm", NoBody => PersonView;
    approve_access(name): POST "/api/v1/access-requests/{name}/approve", PersonChange => PersonView;
    decline_access(name): POST "/api/v1/access-requests/{name}/decline", ReasonBody => PersonView;

    // Classes
    list_classes(): GET "/api/v1/classes", NoBody => Vec<ClassView>;
    add_class(): POST "/api/v1/classes", ClassChange => ClassView;
    get_class(class): GET "/api/v1/classes/{class}", NoBody => ClassView;
    change_class(class): PATCH "/api/v1/classes/{class}", ClassChange => ClassView;
    end_class(class): POST "/api/v1/classes/{class}/end", NoBody => ClassView;
    join_class(class): POST "/api/v1/classes/{class}/join", NoBody => ClassView;
    import_class(class): POST "/api/v1/classes/{class}/members", Import => Imported;
    remove_class_member(class, user): DELETE "/api/v1/classes/{class}/members/{user}", NoBody => NoContent;

    // The policy and the audit log
    get_policy(): GET "/api/v1/policy", NoBody => Policy;
    reload_policy(): POST "/api/v1/policy/reload", NoBody => Reloaded;
    try_policy(): POST "/api/v1/policy/try", PolicyDraft => DraftResult;
    get_rules(): GET "/api/v1/rules", NoBody => RulesView;
    accept_rules(): POST "/api/v1/rules/accept", AcceptRulesRequest => NoContent;
    list_cases(): GET "/api/v1/cases", NoBody => Vec<Case>;
    close_case(id): POST "/api/v1/cases/{id}/close", CloseCaseRequest => Case;
    list_audit_entries(): GET "/api/v1/audit", NoBody => AuditPage;
    audit_report(): GET "/api/v1/audit/report", NoBody => AuditReport;
    audit_status(): GET "/api/v1/audit/status", NoBody => AuditStatus;
    verify_audit(): GET "/api/v1/audit/verify", NoBody => Verification;

    // Tickets
    list_tickets(): GET "/api/v1/tickets", NoBody => TicketPage;
    open_ticket(): POST "/api/v1/tickets", NewTicket => TicketView;
    get_ticket(id): GET "/api/v1/tickets/{id}", NoBody => TicketView;
    change_ticket(id): PATCH "/api/v1/tickets/{id}", TicketChange => Option<TicketView>;
    reply_to_ticket(id): POST "/api/v1/tickets/{id}/messages", TicketReply => TicketView;
    merge_ticket(id): POST "/api/v1/tickets/{id}/merge", Merge => TicketView;
    approve_ticket(id): POST "/api/v1/tickets/{id}/approve", Approval => TicketView;
    ticket_attachment(id, attachment): GET "/api/v1/tickets/{id}/attachments/{attachment}", NoBody => RawBytes;
    list_canned_answers(): GET "/api/v1/desk/canned", NoBody => BTreeMap<String, CannedAnswer>;
    put_canned_answer(name): PUT "/api/v1/desk/canned/{name}", CannedAnswer => NoContent;
    delete_canned_answer(name): DELETE "/api/v1/desk/canned/{name}", NoBody => NoContent;

    // Mail
    ingest_mail(): POST "/api/v1/desk/mail", RawBytes => IngestResponse;
    list_unmatched_mail(): GET "/api/v1/desk/aside", NoBody => Vec<UnmatchedMail>;
    get_unmatched_mail(id): GET "/api/v1/desk/aside/{id}", NoBody => RawBytes;
    accept_unmatched_mail(id): POST "/api/v1/desk/aside/{id}/take", NoBody => IngestResponse;
    list_undelivered(): GET "/api/v1/outbox", NoBody => Vec<UndeliveredItem>;
    retry_undelivered(): POST "/api/v1/outbox/retry", OutboxSelection => Changed;
    drop_undelivered(): POST "/api/v1/outbox/drop", OutboxSelection => Changed;

    // Authentication
    list_tokens(): GET "/api/v1/tokens", NoBody => Vec<TokenView>;
    create_token(): POST "/api/v1/tokens", TokenRequest => TokenView;
    revoke_token(id): DELETE "/api/v1/tokens/{id}", NoBody => NoContent;
    revoke_token_by_secret(): POST "/api/v1/token-revocations", Revocation => NoContent;
    begin_login(): POST "/api/v1/logins", LoginRequest => LoginOffer;
    claim_login(): POST "/api/v1/logins/claim", LoginClaim => LoginAnswer;
    get_login(code): GET "/api/v1/logins/{code}", NoBody => WaitingLogin;
    approve_login(code): PUT "/api/v1/logins/{code}", NoBody => WaitingLogin;
    refuse_login(code): DELETE "/api/v1/logins/{code}", NoBody => WaitingLogin;
    create_sign_in_link(): POST "/api/v1/sign-in-links", LinkRequest => SignInLink;
    list_sign_ins(): GET "/api/v1/sign-ins", NoBody => Vec<SignInView>;
    end_sign_in(id): DELETE "/api/v1/sign-ins/{id}", NoBody => NoContent;

    // Monitoring
    liveness(): GET "/healthz", NoBody => RawBytes;
    readiness(): GET "/readyz", NoBody => RawBytes;
    metrics(): GET "/metrics", NoBody => RawBytes;
}
