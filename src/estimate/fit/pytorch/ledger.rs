//! Counting the bytes of live tensors. As in PyTorch, a tensor lives for as long as anything refers to it.

use std::cell::Cell;
use std::rc::Rc;

use crate::compute::tensor::Role;

/// The bytes of each role, in the order of `Role`. They are floats so that no shape can overflow them.
pub type Bytes = [f64; 6];

#[derive(Default)]
pub struct Ledger {
    live: Cell<Bytes>,
    /// What the step is doing.
    pub moment: Cell<&'static str>,
    pub peak: Cell<(Bytes, &'static str)>,
}

pub struct Allocation {
    ledger: Rc<Ledger>,
    role: Role,
    bytes: f64,
}

impl Ledger {
    pub fn allocate(self: &Rc<Self>, role: Role, bytes: f64) -> Rc<Allocation> {
        let live = self.change(role, bytes);
        if live.iter().sum::<f64>() > self.peak.get().0.iter().sum() {
            self.peak.set((live, self.moment.get()));
        }
        Rc::new(Allocation { ledger: self.clone(), role, bytes })
    }

    fn change(&self, role: Role, bytes: f64) -> Bytes {
        let mut live = self.live.get();
        live[role as usize] += bytes;
        self.live.set(live);
        live
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.ledger.change(self.role, -self.bytes);
    }
}
