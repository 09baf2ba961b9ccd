//! Names each public item of the released library crates at its released path. This file is the test: it stops
//! compiling when one is removed, renamed or moved without a re-export. Lines are only ever added.

#![allow(unused_imports, reason = "importing an item is what proves that it is there")]

macro_rules! fields {
    ($type:ident: $($field:ident),+) => { const _: fn($type) = |it| { $(let _ = &it.$field;)+ }; };
}

macro_rules! variants {
    ($type:ident: $($variant:ident),+) => {
        const _: fn($type) = |it| { $(let _ = matches!(it, $type::$variant { .. });)+ };
    };
}

/// Methods, associated functions and associated constants. A generic one needs its types, so it has a line of its own.
macro_rules! functions {
    ($type:ident: $($name:ident),+) => { const _: fn() = || { $(let _ = $type::$name;)+ }; };
}

mod api {
    use labyard_api::{
        BadConfig, CannotExtend, Checksum, ConditionType, Config, Disk, DiskSpec, DiskType, Drift,
        DriftIgnore, DriftPolicy, Duration, Egress, EgressMode, Finding, Grade, ImageRef, InstalledImage,
        InstalledProvider, Inventory, Lab, LabClass, LabClassSpec, LabClassStatus, LabPool, LabPoolSpec,
        LabPoolStatus, LabSession, LabSessionSpec, LabSessionStatus, LabSpec, Language, Lifetime, Links,
        Machine, MachineSpec, Malformed, Member, Mirrors, Network, Notification, NotificationType,
        ObjectName, OpenTofu, Origin, OwnedKind, PackageName, Phase, Provider, ProviderSource, Proxy, Reason,
        SessionLimits, Size, StageState, StageStatus, Start, State, Step, StepId, StepResult,
        StepTranslation, Summary, TaintEffect, Toleration, TolerationOperator, Tool, Translation, Version,
        Webhook, Window, crds, stored_time,
    };

    fields!(LabClass: metadata, spec, status);
    functions!(LabClass: new);
    fields!(LabClassSpec: lab, members, machine, starts_at, ends_at);
    fields!(Member: user);
    fields!(LabClassStatus: members, ready, conditions, observed_generation);
    functions!(LabClassSpec: start, end);
    variants!(ConditionType: Ready, VMReady, Provisioned, Isolated, InSync);
    functions!(ConditionType: ALL, as_str, parse);
    variants!(Reason: Ready, Running, Provisioned, Isolated, InSync, Repaired, Pending, WaitingForSlot,
        Scheduled, Starting, Booting, Provisioning, ClosingNetwork, RunningSetup, Filling, LabNotFound,
        InvalidSpec, KubeVirtMissing, NameTaken, WriteRefused, QuotaExceeded, PodRefused, Unschedulable,
        ImagePullFailed, VMIRefused, CrashLoop, DiskUnavailable, Paused, GuestLost, AgentUnreachable,
        StartDeadlineExceeded, DiskStageFailed, DockerStageFailed, OpenTofuStageFailed, ProvidersStageFailed,
        ImagesStageFailed, SelfTestFailed, SetupFailed, MissingTool, PolicyNotEnforced, Drifted, Stopped,
        Ended, Expired, IdleTimeout);
    functions!(Reason: ALL, as_str, parse);
    fields!(Finding: holds, reason, message);
    functions!(Reason: is_problem);
    functions!(Finding: set);
    const _: [fn(Reason, String) -> Finding; 3] = [Finding::yes, Finding::no, Finding::unknown];
    fields!(Config: machine, mirrors, proxy, network, advertise_address, start_deadline, setup_timeout,
        time_scale, expiry_warning, retention, class_lead_time, pool_burst, limits, namespaces, webhooks,
        links);
    fields!(Links: public_url, frame_origins, lifetime, max_lifetime, extension);
    fields!(Mirrors: apt, open_tofu, providers, registry);
    fields!(Proxy: url, except);
    fields!(Network: allow_unenforced_policies, provision_from_internet, mirror_ranges, mirror_namespaces,
        cluster_ranges, nameservers);
    fields!(Webhook: name, url, secret);
    fields!(SessionLimits: per_user, per_namespace);
    variants!(BadConfig: Yaml, SameWebhookName);
    functions!(Config: parse, download_urls, machine_for);
    fields!(Lab: metadata, spec);
    functions!(Lab: new);
    fields!(LabSpec: title, intro, machine, requires, setup, library, lifetime, steps, language,
        translations);
    fields!(Translation: language, note, title, intro, steps);
    fields!(StepTranslation: id, title, task, hint);
    fields!(Lifetime: ttl, max_ttl, idle_timeout);
    fields!(Step: id, title, task, hint, check, timeout);
    variants!(Tool: Docker, OpenTofu);
    functions!(Step: MAX_TIMEOUT_SECONDS, timeout_seconds);
    functions!(LabSpec: step, translated);
    fields!(MachineSpec: image, cpu, memory, disk, egress, open_tofu, providers, images, packages,
        node_selector, tolerations, image_pull_secret);
    fields!(DiskSpec: size, kind, storage_class);
    fields!(Egress: mode);
    fields!(OpenTofu: version, sha256);
    fields!(Provider: source, version, sha256);
    fields!(Toleration: key, operator, value, effect, toleration_seconds);
    fields!(Machine: image, cpu, memory, disk, egress, open_tofu, providers, images, packages, node_selector,
        tolerations, image_pull_secret);
    fields!(Disk: size, kind, storage_class);
    variants!(DiskType: Ephemeral, Persistent);
    variants!(EgressMode: None, Internet);
    variants!(TolerationOperator: Equal, Exists);
    variants!(TaintEffect: NoSchedule, PreferNoSchedule, NoExecute);
    functions!(MachineSpec: faults);
    functions!(Machine: standard, with, is_persistent, fingerprint);
    fields!(LabPool: metadata, spec, status);
    functions!(LabPool: new);
    fields!(LabPoolSpec: lab, machine, size, windows);
    fields!(Window: start, end, size);
    fields!(LabPoolStatus: wanted, spares, ready, conditions, observed_generation);
    functions!(LabPoolSpec: size_at, next_change);
    functions!(ImageRef: as_str);
    functions!(PackageName: as_str);
    functions!(Version: as_str);
    functions!(Checksum: as_str);
    functions!(ProviderSource: as_str);
    functions!(ObjectName: as_str);
    functions!(StepId: as_str);
    functions!(Language: as_str);
    functions!(Origin: as_str);
    functions!(Size: as_str);
    functions!(Duration: as_str);
    functions!(Size: bytes, from_bytes);
    functions!(Duration: seconds, to_std, from_seconds);
    fields!(LabSession: metadata, spec, status);
    functions!(LabSession: new);
    fields!(LabSessionSpec: lab, user, machine, state, ttl, idle_timeout, resets, protect, drift);
    fields!(Drift: policy, ignore);
    fields!(DriftIgnore: kind, path);
    fields!(Summary: name, phase, reason, message);
    variants!(State: Running, Stopped, Ended);
    variants!(DriftPolicy: Repair, Report);
    variants!(OwnedKind: NetworkPolicy, PersistentVolumeClaim, Secret, Service, VirtualMachine);
    variants!(CannotExtend: Ended, ClassEnds, Unlimited, AtCap);
    functions!(LabSession: summary, phase, ready_condition, is_ended, is_protected, is_observed, is_resetting,
        is_reset_pending, is_live, ttl_seconds, idle_seconds, extended_ttl);
    fields!(LabSessionStatus: phase, conditions, observed_generation, observed_resets, machine, vm_name,
        service_name, start, started_at, ready_at, ttl_from, expires_at, class_ends_at, ended_at, in_use,
        ready_guest, disk_uid, ready_disk, guests_lost, stages, inventory, steps, score, notifications);
    fields!(Notification: kind, key, time, reason, delivered_to);
    fields!(StageStatus: name, state, millis, log);
    fields!(Inventory: os, kernel, docker, open_tofu, providers, images, substitutes);
    fields!(InstalledProvider: source, version);
    fields!(InstalledImage: name, digest);
    fields!(StepResult: id, passed, attempts, passed_at, message);
    variants!(NotificationType: SessionReady, SessionFailed, SessionEnded, StepPassed, LabCompleted);
    variants!(Phase: Pending, Starting, Provisioning, Ready, Stopped, Ended, Failed);
    variants!(Start: Cold, Warm);
    variants!(StageState: Pending, Running, Succeeded, Failed);
    variants!(Grade: Passed, NotYet);
    functions!(LabSessionStatus: condition, step, has_passed, current_step, score_for, record);
}

mod api_gradebook {
    use labyard_api::gradebook::{Cell, Column, Gradebook, Row, Stuck, lab_name, selector};

    fields!(Gradebook: lab, steps, learners);
    fields!(Column: id, title, removed);
    fields!(Row: user, on_roster, session, passed, current_step, stuck, steps);
    fields!(Cell: id, passed, attempts, passed_at, message);
    variants!(Stuck: Machine, Checks, Time);
    functions!(Gradebook: new, total, to_csv);
    functions!(Row: phase);
}

mod api_limits {
    use labyard_api::limits::{CHECK, LAB_BYTES, MEMBERS, MEMORY, MESSAGE, SCRIPT, STEPS, TEXT, USER};
}

mod api_names {
    use labyard_api::names::{
        APP_LABEL, CANARY_PORT, CLASS_LABEL, CONFIG_KEY, DATA_DISK_SERIAL, DOWNLOAD_PORT, GATEWAY_PORT,
        GRADING_PORT_NAME, HEALTH_PORT, INSTRUCTOR, LINKS_REVOKED, MANAGED, MANAGED_BY, MANAGER,
        NAMESPACE_POLICY, OPERATOR, POOL_LABEL, SESSION_LABEL, SYSTEM_NAMESPACE, TOKEN_KEY, USER_DATA_KEY,
        VM_LABEL, VMI_UID_LABEL, hash, hashed, is_managed, label_value, session, vm,
    };
}

mod api_yaml {
    use labyard_api::yaml::{Error, to_string};
}

mod api_starting {
    use labyard_api::starting::{RACES, Superseded, check_reset, current, selector, surplus};
}

mod protocol {
    use labyard_protocol::{
        Agent, CANARY_GREETING, Check, CheckOutcome, Control, Dial, DialOutcome, Encoded, Error, FileQuery,
        Frame, GuestState, HEARTBEAT, InstalledImage, InstalledProvider, Inventory, Network, Notice, PORT,
        READY_PATH, Run, RunOutcome, SETUP, STAGES, Setup, Socket, Stage, StageState, TOKEN_HEADER,
        TerminalQuery, VERSION, Verdict, last_lines, printable, printable_line,
    };

    variants!(Error: Unreachable, Timeout, TooLarge, Malformed, Refused);
    const _: fn(std::net::SocketAddr, String) -> Agent = Agent::new;
    const _: fn(Agent) = |agent| drop(agent.upload("", futures::stream::empty::<std::io::Result<_>>()));
    functions!(Agent: with_patience, is_ready, state, state_after, log, dial, seal, setup, notify, run, check,
        exec, terminal, download);
    fields!(TerminalQuery: id, cols, rows, shell, offset);
    variants!(Frame: Stdin, Stdout, Stderr, Control);
    variants!(Control: Start, Eof, Resize, Attached, Exit, Error);
    variants!(Encoded: Binary, Text);
    functions!(TerminalQuery: validate, to_query_string);
    functions!(Frame: encode, from_binary, from_text, from_message);
    fields!(GuestState: protocol, revision, stages, network, setup, inventory, idle_seconds);
    fields!(Stage: name, state, millis, error);
    fields!(Inventory: os, kernel, docker, open_tofu, providers, images, substitutes);
    fields!(InstalledProvider: source, version);
    fields!(InstalledImage: name, digest);
    fields!(Dial: address, timeout_millis);
    fields!(DialOutcome: reached);
    fields!(Setup: script, timeout_seconds);
    variants!(StageState: Pending, Running, Succeeded, Failed);
    variants!(Network: Needed, Released, Sealed);
    functions!(GuestState: is_provisioned);
    fields!(Run: script, timeout_seconds);
    fields!(RunOutcome: code, stdout, stderr);
    fields!(Check: script, timeout_seconds, time_scale);
    fields!(CheckOutcome: verdict, output);
    fields!(Notice: text);
    fields!(FileQuery: path);
    variants!(Verdict: Passed, NotYet, CouldNotCheck);
    functions!(Check: timeout, queue_time, grace);
}

mod protocol_archive {
    use labyard_protocol::archive::{check_source, pack, unpack};
}

mod protocol_limits {
    use labyard_protocol::limits::{
        ARCHIVE_BYTES, FRAME_BYTES, OUTPUT_BYTES, REPLY_BYTES, REQUEST_BYTES, SCROLLBACK_BYTES, TERMINALS,
        VERDICT_BYTES,
    };
}

mod cloud_init {
    use labyard_cloud_init::{
        Architecture, BAKE_SCRIPT, Checksums, Download, Error, OPEN_TOFU, OpenTofu, Provider, Sources,
        UserData, open_tofu_path, pinned_sha256, provider_path,
    };

    fields!(UserData: token, agents, data_disk, open_tofu, providers, images, packages, sources, nameservers,
        time_scale);
    fields!(Download: url, sha256);
    fields!(OpenTofu: version, sha256);
    fields!(Provider: source, version, sha256);
    fields!(Sources: apt, open_tofu, providers, registry, proxy, unproxied);
    variants!(Architecture: Amd64, Arm64);
    variants!(Error: Unpinned, Invalid, Token, Compress);
    functions!(Architecture: HOST, name);
    functions!(UserData: render);
}

mod gateway {
    use labyard_gateway::{LinkKey, router};

    functions!(LinkKey: new);
}

mod gateway_wire {
    use labyard_gateway::wire::{
        Attempts, CheckQuery, CheckReply, CheckResult, ClassGrades, ClassStep, ExtendRequest, Guest,
        GuestStage, Lab, LabList, LabStep, LabText, LanguageQuery, Learner, Link, LinkQuery, ListQuery,
        MachineState, Problem, Session, SessionList, Stage, StartRequest, StepProgress, StepText, WaitQuery,
    };

    fields!(Problem: kind, title, status, reason, detail);
    fields!(LabList: items);
    fields!(Lab: name, title, intro, steps);
    fields!(LabStep: id, title, task, hint);
    fields!(StartRequest: lab, user);
    fields!(ExtendRequest: duration);
    fields!(WaitQuery: wait);
    fields!(ListQuery: lab, user, page);
    fields!(SessionList: items, next);
    fields!(Session: name, lab, user, phase, ready, reason, message, ready_at, expires_at, extendable,
        machine, score, steps);
    fields!(StepProgress: id, title, locked, passed, attempts, passed_at, message);
    fields!(CheckQuery: dry_run, lab);
    fields!(CheckReply: step, number, title, result, passed, message, expected, found, output, attempts,
        score);
    fields!(Guest: stages, network, idle_seconds);
    fields!(GuestStage: name, state, millis, error);
    fields!(MachineState: persistent, resets, guests_lost, troubled, stages);
    fields!(Stage: name, state);
    fields!(LinkQuery: lifetime);
    fields!(Link: url, token, expires_at);
    fields!(LanguageQuery: language);
    fields!(LabText: language, languages, note, title, intro, steps);
    fields!(StepText: id, title, task, hint);
    fields!(ClassGrades: name, lab, title, ends_at, steps, learners);
    fields!(ClassStep: id, title, removed);
    fields!(Learner: user, on_roster, session, passed, current_step, stuck, steps);
    fields!(Attempts: id, passed, attempts, passed_at, message);
    variants!(CheckResult: Passed, NotYet, CouldNotCheck);
}

mod local {
    use labyard_local::{
        Cluster, NodeKind, Paths, ProcessStatus, Status, UpOptions, down, serve, status, up,
    };

    fields!(Cluster: paths, node, offline, boot_time, image, services, substitutes);
    variants!(NodeKind: Vm, Sandbox, Simulated);
    functions!(Cluster: new, load, host_ip, operator_ip, gateway_url, address);
    fields!(Status: running, home, node, kubeconfig, gateway, processes, substitutes);
    fields!(ProcessStatus: name, pid, log);
    fields!(Paths: home, cache);
    functions!(Paths: from_env, kubeconfig, bin, log);
    fields!(UpOptions: node, offline, boot_time, image, config, labs);
}

mod local_image {
    use labyard_local::image::{BuildOptions, Built, build, load, push};

    fields!(BuildOptions: lab, base, config, offline, layout, push);
    fields!(Built: image, layout, digest, bytes, inventory);
}

mod local_quantity {
    use labyard_local::quantity::{bytes, canonical};
}

mod operator {
    use labyard_operator::{Options, RenderError, choose_tls, provisioning, read_config, render, run};
}

mod operator_audit {
    use labyard_operator::audit::{Deviation, Edit, Problem, audit};

    fields!(Deviation: namespace, kind, name, session, problem, edits);
    fields!(Edit: path, found, wanted);
    variants!(Problem: Edited, Deleted, Unwanted, Foreign, Stray);
}
