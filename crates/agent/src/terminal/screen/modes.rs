//! The DEC private modes that xterm.js knows, but for those that switch screens.

use std::collections::BTreeMap;

pub const CURSOR_KEYS: u16 = 1;
pub const ORIGIN: u16 = 6;
pub const AUTOWRAP: u16 = 7;
pub const CURSOR_BLINK: u16 = 12;
pub const CURSOR_VISIBLE: u16 = 25;
pub const KEYPAD: u16 = 66;
pub const BRACKETED_PASTE: u16 = 2004;
const REVERSE_WRAP: u16 = 45;
const FOCUS_REPORTS: u16 = 1004;

/// The modes that a soft reset puts back.
pub const SOFT: [u16; 8] =
    [CURSOR_KEYS, ORIGIN, AUTOWRAP, CURSOR_VISIBLE, REVERSE_WRAP, KEYPAD, FOCUS_REPORTS, BRACKETED_PASTE];
/// What the mouse reports, and how. Setting or resetting one of a group turns the others off.
const MOUSE_GROUPS: [&[u16]; 2] = [&[9, 1000, 1002, 1003], &[1006, 1016]];

/// Holds each mode that a program has set or reset.
#[derive(Default)]
pub struct Modes(BTreeMap<u16, bool>);

pub fn is_on_by_default(mode: u16) -> bool {
    matches!(mode, AUTOWRAP | CURSOR_VISIBLE)
}

pub fn is_known(mode: u16) -> bool {
    mode == CURSOR_BLINK || SOFT.contains(&mode) || MOUSE_GROUPS.iter().any(|group| group.contains(&mode))
}

impl Modes {
    pub fn set(&mut self, mode: u16, is_on: bool) {
        if let Some(group) = MOUSE_GROUPS.iter().find(|group| group.contains(&mode)) {
            self.0.retain(|other, _| !group.contains(other));
        }
        if is_known(mode) {
            self.0.insert(mode, is_on);
        }
    }

    pub fn is_on(&self, mode: u16) -> bool {
        self.0.get(&mode).copied().unwrap_or(is_on_by_default(mode))
    }

    pub fn was_used(&self, mode: u16) -> bool {
        self.0.contains_key(&mode)
    }

    /// Those that a terminal must be told after a reset. Whether its cursor blinks by default is its own affair.
    pub fn changed(&self) -> impl Iterator<Item = (u16, bool)> {
        let used = self.0.iter().map(|(&mode, &is_on)| (mode, is_on));
        used.filter(|&(mode, is_on)| is_on != is_on_by_default(mode) || mode == CURSOR_BLINK)
    }
}
