//! A worker's requests in flight, and who waits for each.

use crate::Result;
use std::task::{Poll, Waker};

/// An actor's callback, whose error ends the job.
pub(crate) type Then = Box<dyn FnOnce(Result<()>) -> imbrex_runtime::Result<()>>;

#[derive(Default)]
pub(crate) enum Waiter {
    /// The ticket is unused, or its future was dropped.
    #[default]
    Nobody,
    Future(Option<Waker>),
    Callback(Then),
    /// The request has ended, and its future has not been polled since.
    Ended(Result<()>),
}

/// A kernel's identity and its items, as the helm was told them.
pub(crate) type Account = Option<(usize, u64)>;

#[derive(Default)]
pub(crate) struct Waiting {
    tickets: Vec<(Waiter, Account)>,
    unused: Vec<usize>,
}

impl Waiting {
    pub(crate) fn add(&mut self, account: Account) -> usize {
        let ticket = self.unused.pop().unwrap_or_else(|| {
            self.tickets.push(Default::default());
            self.tickets.len() - 1
        });
        self.tickets[ticket] = (Waiter::Future(None), account);
        ticket
    }

    pub(crate) fn call_back(&mut self, ticket: usize, then: Then) {
        self.tickets[ticket].0 = Waiter::Callback(then);
    }

    /// The request has ended. It returns who must be told.
    pub(crate) fn end(&mut self, ticket: usize, outcome: &Result<()>) -> (Waiter, Account) {
        let (waiter, account) = std::mem::take(&mut self.tickets[ticket]);
        match waiter {
            Waiter::Future(_) => self.tickets[ticket].0 = Waiter::Ended(outcome.clone()),
            _ => self.unused.push(ticket),
        }
        (waiter, account)
    }

    pub(crate) fn poll(&mut self, ticket: usize, waker: &Waker) -> Poll<Result<()>> {
        match &mut self.tickets[ticket].0 {
            Waiter::Ended(outcome) => Poll::Ready(outcome.clone()),
            waiter => {
                *waiter = Waiter::Future(Some(waker.clone()));
                Poll::Pending
            }
        }
    }

    /// The future is gone.
    pub(crate) fn leave(&mut self, ticket: usize) {
        if let Waiter::Ended(_) = std::mem::take(&mut self.tickets[ticket].0) {
            self.unused.push(ticket);
        }
    }
}
