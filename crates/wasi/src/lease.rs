//! A value that the threads of a guest take turns with.
//!
//! Wasmtime's WASI calls borrow their state from a store, and each thread has a store of its own. So
//! the state moves into a thread's store for the length of a call, and then back.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// One thread's access to a value. A guest without threads keeps the value, and never takes a lock.
pub struct Lease<T> {
    held: Option<Box<T>>,
    shared: Option<Arc<Shared<T>>>,
}

struct Shared<T> {
    queue: Mutex<Queue<T>>,
    returned: Condvar,
}

/// Threads get the value in the order in which they ask, so one that polls cannot starve another.
struct Queue<T> {
    value: Option<Box<T>>,
    next_ticket: u64,
    served_ticket: u64,
}

impl<T> Shared<T> {
    fn queue(&self) -> MutexGuard<'_, Queue<T>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self) -> Box<T> {
        let mut queue = self.queue();
        let ticket = queue.next_ticket;
        queue.next_ticket += 1;
        loop {
            if queue.served_ticket == ticket
                && let Some(value) = queue.value.take()
            {
                return value;
            }
            let woken = self.returned.wait(queue);
            queue = woken.unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn put(&self, value: Box<T>) {
        let mut queue = self.queue();
        queue.value = Some(value);
        queue.served_ticket += 1;
        if queue.served_ticket != queue.next_ticket {
            self.returned.notify_all();
        }
    }
}

impl<T> Lease<T> {
    pub fn new(value: T) -> Self {
        Self {
            held: Some(Box::new(value)),
            shared: None,
        }
    }

    /// Returns another thread's access to the same value.
    pub fn share(&mut self) -> Self {
        let shared = self.shared.get_or_insert_with(|| {
            let queue = Queue {
                value: self.held.take(),
                next_ticket: 0,
                served_ticket: 0,
            };
            Arc::new(Shared {
                queue: Mutex::new(queue),
                returned: Condvar::new(),
            })
        });
        Self {
            held: None,
            shared: Some(shared.clone()),
        }
    }

    /// Returns the value, after waiting for it if need be. This thread has it until [`Self::release`].
    pub fn get(&mut self) -> &mut T {
        self.held.get_or_insert_with(|| {
            let shared = self.shared.as_ref();
            shared.expect("a value that is not held is shared").take()
        })
    }

    /// Returns the value if no other thread has it or waits for it.
    pub fn try_get(&mut self) -> Option<&mut T> {
        if let Some(shared) = &self.shared
            && self.held.is_none()
        {
            let mut queue = shared.queue();
            if queue.served_ticket == queue.next_ticket {
                queue.next_ticket += 1;
                self.held = queue.value.take();
            }
        }
        self.held.as_deref_mut()
    }

    /// Lets the other threads have the value.
    pub fn release(&mut self) {
        if let Some(shared) = &self.shared
            && let Some(value) = self.held.take()
        {
            shared.put(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Lease;

    #[test]
    fn threads_take_turns_and_lose_no_change() {
        let mut lease = Lease::new(0);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                let mut lease = lease.share();
                scope.spawn(move || {
                    for _ in 0..1000 {
                        *lease.get() += 1;
                        lease.release();
                    }
                });
            }
        });

        let mut other = lease.share();
        assert_eq!(lease.try_get(), Some(&mut 4000));
        assert_eq!(other.try_get(), None);
    }
}
