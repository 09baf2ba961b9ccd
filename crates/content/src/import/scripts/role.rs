//! What a statement of a script is for, as far as its words tell.

use super::split::{Statement, statements};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// A loop that does nothing until a file says so.
    Wait,
    Sleep,
    Print,
    /// Clears the screen, or hides the script from the learner.
    Tidy,
    /// Matters only to the script itself: a variable, a function, an option of the shell, or `exit`.
    Define,
    /// Changes the shell that it runs in, as `cd` does.
    State,
    /// Takes over the terminal, as `su` does.
    Interactive,
    /// Never returns, as a server does.
    Endless,
    Work,
}

pub(super) fn of(statement: &Statement, script: &str) -> Role {
    let (text, commands) = (statement.text(script), statement.commands(script));
    if is_wait(text) {
        return Role::Wait;
    }
    let roles: Vec<_> = commands.iter().map(|(_, command)| of_command(command)).collect();
    let is_piped = commands.iter().any(|(joint, _)| *joint == "|");
    let all = |allowed: &[Role]| roles.iter().all(|role| allowed.contains(role));
    let is_test = |command: &str| pattern!(r"^(?:\[\[?|test) ").is_match(command);
    let is_guarded =
        || commands.iter().zip(&roles).all(|((_, command), role)| *role == Role::State || is_test(command));
    match roles.as_slice() {
        _ if text.ends_with('&') => Role::Work,
        [Role::Define] => Role::Define,
        _ if statement.has_heredoc => {
            if pattern!(r#"^cat +<<-? *['"]?[A-Za-z_]+['"]? *\n"#).is_match(text) {
                Role::Print
            } else {
                Role::Work
            }
        }
        [only] => *only,
        _ if roles.contains(&Role::Endless) => Role::Endless,
        _ if is_piped => Role::Work,
        _ if all(&[Role::Tidy, Role::Print]) => Role::Print,
        _ if all(&[Role::Tidy, Role::Print, Role::Sleep]) => Role::Sleep,
        _ if roles.contains(&Role::State) && is_guarded() => Role::State,
        _ => Role::Work,
    }
}

/// The commands of a longer list that change the shell, such as the first of `cd app && make`.
pub(super) fn state_within<'a>(statement: &Statement, script: &'a str) -> Vec<&'a str> {
    let commands =
        statement.commands(script).into_iter().take_while(|(joint, _)| matches!(*joint, "" | "&&"));
    let is_own_shell = !statement.text(script).ends_with('&');
    commands
        .map(|(_, command)| command)
        .filter(|command| is_own_shell && of_command(command) == Role::State)
        .collect()
}

/// Whether a script does nothing but show that something else is not ready.
pub(super) fn only_waits(script: &str) -> bool {
    let roles: Vec<_> = statements(script).iter().map(|statement| of(statement, script)).collect();
    let is_idle =
        |role: &Role| matches!(role, Role::Wait | Role::Sleep | Role::Print | Role::Tidy | Role::Define);
    roles.contains(&Role::Wait) && roles.iter().all(is_idle)
}

/// Whether each new terminal can source a script without harm.
pub(super) fn only_sets_state(script: &str) -> bool {
    statements(script)
        .iter()
        .all(|statement| matches!(of(statement, script), Role::State | Role::Define | Role::Print))
}

/// Whether a loop or a condition has a line that never ends.
pub(super) fn holds_endless(text: &str) -> bool {
    let is_endless = |line: &str| !line.ends_with(['&', '\\']) && of_command(line) == Role::Endless;
    pattern!(r"^(?:for|if|case)\s").is_match(text)
        && !text.ends_with('&')
        && text.lines().map(str::trim).any(is_endless)
}

fn is_wait(text: &str) -> bool {
    let polls = pattern!(r"(?s)^(?:while|until)\s(?<test>.*?)[;\n]\s*do\s(?<body>.*)[;\n]\s*done$");
    let Some(found) = polls.captures(text) else { return false };
    let looks_at_file = pattern!(r"^[\s!]*(?:(?:\[\[?|test)[\s!]+-[defsx]\s|(?:grep|ls|stat)\s[^|]*$)");
    let body = &found["body"];
    // Testing a command of the body for a role of its own would recurse as deep as loops nest.
    let is_idle = |statement: &Statement| {
        let idle = |(_, command): &(&str, &str)| {
            matches!(of_command(command), Role::Sleep | Role::Print | Role::Tidy | Role::Define)
        };
        statement.commands(body).iter().all(idle)
    };
    looks_at_file.is_match(&found["test"]) && statements(body).iter().all(is_idle)
}

fn of_command(command: &str) -> Role {
    let bare = pattern!(r#"(?s)'[^']*'|"(?:\\.|[^"\\])*""#).replace_all(command, "''");
    let servers = pattern!(concat!(
        r"^(?:sudo +|nohup +)*(?:sleep +inf|watch |tail +(?:\S+ +)*-[a-z]*[fF]\b|(?:kubectl|k) .*\b(?:port-forward|proxy)(?: |$)",
        r"|python[0-9.]* +-m +http\.server|flask run|npm (?:run )?start|uvicorn |jupyter[ -](?:lab|notebook))"
    ));
    let is_attached = pattern!(r"^(?:sudo +)?docker[ -]compose\b.* up\b").is_match(&bare)
        && !pattern!(r" (?:-d|--detach|--wait|--no-start|--abort-on-container-exit)\b").is_match(&bare);
    let is_served = pattern!(r"(?s)^(?:sudo +)?(?:docker|podman) +run\b.* (?:-p|--publish)[ =]*[0-9]")
        .is_match(&bare)
        && !pattern!(r"\s(?:-[a-z]*d[a-z]*|--detach)\b").is_match(&bare);
    let loops = pattern!(r"^while +(?:true|:|\[ +(?:1|true) +\])\s*[;\n]").is_match(&bare)
        && !pattern!(r"\b(?:break|exit|return)\b").is_match(&bare);
    let sources =
        pattern!(r"^(?:source|\\?\.) +(?:<\(|.*(?:rc|profile|activate|env|nvm\.sh|completion|aliases)\b)");
    if pattern!(r#"^(?:clear|reset|history +-c|stty .*|tput .*|rm +(?:-f +)?(?:-- +)?"?\$\{?0\}?"?)$"#).is_match(command) {
        Role::Tidy
    } else if servers.is_match(&bare) || is_attached || is_served || loops {
        Role::Endless
    } else if pattern!(r"^sleep +\S+$").is_match(command) {
        Role::Sleep
    } else if pattern!(r"^(?:echo|printf|:|true)(?:\s|$)").is_match(command) && !bare.contains('>') && !command.contains("$(") {
        Role::Print
    } else if pattern!(r"^(?:source|\.) +(?:~|/root|\$HOME)/\.bashrc$|^(?:exec +)?(?:/bin/)?bash$").is_match(command) {
        // A new terminal does that by itself.
        Role::Tidy
    } else if pattern!(r"^(?:(?:cd|export|alias|unalias|unset|umask|complete|shopt)(?:\s|$)|set +-o +(?:vi|emacs)|(?:PS1|PATH)=\S*$)").is_match(&bare)
        || sources.is_match(command)
    {
        Role::State
    } else if pattern!(r"^(?:[A-Za-z_][A-Za-z0-9_]*\+?=(?:[^\s(]|\((?s:.*)\))*$|set +[-+]|exit(?: +[0-9]+)?$|function |[A-Za-z_][A-Za-z0-9_-]* *\(\)|\(\()").is_match(&bare) {
        Role::Define
    } else if pattern!(r"^(?:exec +)?(?:sudo +-(?:i|s|iu +\S+|i +-u +\S+|u +\S+ +-i)|(?:sudo +)?su(?: +-l?| +--login)?(?: +[a-z_][a-z0-9_-]*)?|ssh +\S+|zsh|fish|tmux|(?:vim?|nano) .*)$").is_match(&bare) {
        Role::Interactive
    } else {
        Role::Work
    }
}
