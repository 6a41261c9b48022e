//! The threads that share each op's work.

use std::any::Any;
use std::cell::UnsafeCell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use crate::matrix::share;
use crate::simd::{prefetch, prefetch_to_write};

/// How long an idle worker spins before it sleeps: longer than the serial stretches of a run.
const SPIN: Duration = Duration::from_millis(1);

/// Elementary operations on one element each below which another thread costs more than it saves.
const MIN_TASK_WORK: usize = 16 * 1024;

/// The gate holds the number of the current job, whether workers may still join it, and how many have.
const JOINED: u64 = OPEN - 1;
const OPEN: u64 = 1 << 23;
const NEXT_JOB: u64 = OPEN << 1;

/// A fixed set of threads, of which the caller is the first.
///
/// Each thread starts on its own consecutive share of a job's tasks, so that it meets the same part of
/// a tensor from op to op, and then helps the others from the ends of theirs. A job never waits for a worker to wake.
pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

struct Shared {
    /// The gate and the job share a line: each fetch from another core can take a third of a microsecond.
    door: CacheLine<(AtomicU64, UnsafeCell<&'static Body<'static>>)>,
    shares: Box<[CacheLine<Share>]>,
    busy: CacheLine<AtomicBool>,
    stop: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: the job is written only by the holder of `busy`, while the gate is shut and empty.
unsafe impl Sync for Shared {}

#[derive(Default)]
#[repr(align(128))]
struct CacheLine<T>(T);

type Body<'a> = dyn Fn(usize, usize) + Sync + 'a;

/// A thread's tasks that nobody has started: the first in the low half, and their end in the high.
#[derive(Default)]
struct Share(AtomicU64);

impl Share {
    fn set(&self, tasks: Range<usize>) {
        self.0.store(tasks.start as u64 | (tasks.end as u64) << 32, Relaxed);
    }

    fn claim(&self, from_front: bool) -> Option<usize> {
        let rest = |both: u64| {
            let next = if from_front { both + 1 } else { both.wrapping_sub(1 << 32) };
            ((both as u32) < (both >> 32) as u32).then_some(next)
        };
        let both = self.0.fetch_update(Relaxed, Relaxed, rest).ok()?;
        Some(if from_front { both as u32 as usize } else { (both >> 32) as usize - 1 })
    }
}

impl Pool {
    /// A pool of `threads` threads, or of as many as the system grants, and at least one.
    pub fn new(threads: usize) -> Pool {
        let threads = threads.clamp(1, 4096);
        let shared = Arc::new(Shared {
            door: CacheLine((AtomicU64::new(0), UnsafeCell::new(&|_, _| ()))),
            shares: (0..threads).map(|_| CacheLine::default()).collect(),
            busy: CacheLine::default(),
            stop: AtomicBool::new(false),
            panic: Mutex::new(None),
        });
        let spawn = |index| {
            let shared = Arc::clone(&shared);
            thread::Builder::new()
                .name(format!("worker {index}"))
                .spawn(move || shared.serve(index))
                .ok()
        };
        let workers = (1..threads).map_while(spawn).collect();
        Pool { shared, workers }
    }

    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// How many tasks to make of `work` elementary operations: one if it is too little to share.
    pub fn tasks_for(&self, work: usize) -> usize {
        if self.workers.is_empty() {
            1
        } else {
            (work / MIN_TASK_WORK).clamp(1, 4 * self.threads())
        }
    }

    /// Calls `body(task, thread)` for each task in `0..tasks`. Calls that overlap in time have different
    /// values of `thread`, all below [`Pool::threads`]. A job started from inside a job runs on its caller.
    #[inline]
    pub fn run(&self, tasks: usize, body: impl Fn(usize, usize) + Sync) {
        self.run_erased(tasks, &body);
    }

    fn run_erased(&self, tasks: usize, body: &Body<'_>) {
        let shared = &*self.shared;
        if !(2..=u32::MAX as usize).contains(&tasks)
            || self.workers.is_empty()
            || shared.busy.0.swap(true, Acquire)
        {
            return (0..tasks).for_each(|task| body(task, 0));
        }
        for (thread, own) in shared.shares.iter().enumerate() {
            own.0.set(share(tasks, shared.shares.len(), thread));
        }
        // SAFETY: we hold `busy` and the gate is shut, so nobody reads the job. The borrow outlives its
        // use, since we do not return, even by a panic, before the gate is shut and empty again.
        unsafe { *shared.job() = std::mem::transmute::<&Body<'_>, &Body<'static>>(body) };
        shared.gate().fetch_add(NEXT_JOB | OPEN, Release);
        self.wake();
        shared.work(0);
        shared.gate().fetch_and(!OPEN, Relaxed);
        let mut spins = 0u32;
        while shared.gate().load(Acquire) & JOINED != 0 {
            spins = spins.saturating_add(1);
            // With more threads than cores, the worker may need this core to finish.
            if spins > 1 << 12 { thread::yield_now() } else { std::hint::spin_loop() }
        }
        let panic = shared.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
        shared.busy.0.store(false, Release);
        if let Some(payload) = panic {
            panic::resume_unwind(payload);
        }
    }

    fn wake(&self) {
        self.workers.iter().for_each(|worker| worker.thread().unpark());
    }

    /// Like [`Pool::run`], but calls `body(task, scratch)` with an equal part of `scratch` for each thread.
    #[inline]
    pub fn run_with<S: Send>(
        &self,
        tasks: usize,
        scratch: &mut [S],
        body: impl Fn(usize, &mut [S]) + Sync,
    ) {
        let part = scratch.len() / self.threads();
        let scratch = SharedMut(scratch.as_mut_ptr());
        // SAFETY: the parts lie inside `scratch`, and calls that overlap in time have different threads.
        self.run(tasks, |task, thread| body(task, unsafe { scratch.slice(thread * part, part) }));
    }

    /// Like [`Pool::run_with`], but each thread also has a note, in which one task tells the next what
    /// it left in the scratch memory.
    #[inline]
    pub(crate) fn run_with_notes<S: Send, N: Default + Send>(
        &self,
        tasks: usize,
        scratch: &mut [S],
        body: impl Fn(usize, &mut [S], &mut N) + Sync,
    ) {
        let part = scratch.len() / self.threads();
        let mut parts = scratch.chunks_exact_mut(part.max(1));
        let own = |_| CacheLine((parts.next().unwrap_or_default(), N::default()));
        let mut threads: SmallVec<[_; 32]> = (0..self.threads()).map(own).collect();
        self.run_with(tasks, &mut threads, |task, own| {
            let (scratch, note) = &mut own[0].0;
            body(task, scratch, note)
        });
    }

    /// Calls `body(index, chunk)` for each of `data.chunks_mut(chunk_len)`.
    #[inline]
    pub fn for_each_chunk<T: Send>(
        &self,
        data: &mut [T],
        chunk_len: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) {
        self.for_each_chunk_with(data, chunk_len, &mut [(); 0], |index, chunk, _| {
            body(index, chunk)
        });
    }

    /// Like [`Pool::for_each_chunk`], with an equal part of `scratch` for each thread.
    #[inline]
    pub fn for_each_chunk_with<T: Send, S: Send>(
        &self,
        data: &mut [T],
        chunk_len: usize,
        scratch: &mut [S],
        body: impl Fn(usize, &mut [T], &mut [S]) + Sync,
    ) {
        let (len, chunk_len) = (data.len(), chunk_len.max(1));
        let data = SharedMut(data.as_mut_ptr());
        self.run_with(len.div_ceil(chunk_len), scratch, |index, scratch| {
            let start = index * chunk_len;
            // SAFETY: the chunks lie inside `data` and apart, and each task runs once.
            body(index, unsafe { data.slice(start, chunk_len.min(len - start)) }, scratch);
        });
    }
}

impl Shared {
    fn gate(&self) -> &AtomicU64 {
        &self.door.0.0
    }

    fn job(&self) -> *mut &'static Body<'static> {
        self.door.0.1.get()
    }

    /// Runs tasks until none is left. The caller has started the job, or joined it.
    fn work(&self, thread: usize) {
        // SAFETY: the job does not change until everyone who works on it has left.
        let body = unsafe { *self.job() };
        prefetch(std::ptr::from_ref(body).cast::<u8>());
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            for owner in (thread..self.shares.len()).chain(0..thread) {
                while let Some(task) = self.shares[owner].0.claim(owner == thread) {
                    body(task, thread);
                }
            }
        }));
        if let Err(payload) = outcome {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
        }
    }

    fn serve(&self, thread: usize) {
        let (mut last_job, mut idle_since, mut spins) = (0, Instant::now(), 0u32);
        while !self.stop.load(Acquire) {
            let gate = self.gate().load(Relaxed);
            if gate / NEXT_JOB != last_job {
                if gate & OPEN != 0 {
                    prefetch_to_write(&self.shares[thread]);
                    if self.gate().compare_exchange_weak(gate, gate + 1, Acquire, Relaxed).is_err()
                    {
                        continue;
                    }
                    self.work(thread);
                    self.gate().fetch_sub(1, Release);
                }
                (last_job, idle_since) = (gate / NEXT_JOB, Instant::now());
            }
            spins = spins.wrapping_add(1);
            if spins % 256 == 0 && idle_since.elapsed() > SPIN {
                thread::park();
            }
            std::hint::spin_loop();
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.stop.store(true, Release);
        self.wake();
        // A worker catches its tasks' panics, so there is no outcome to pass on.
        self.workers.drain(..).for_each(|worker| drop(worker.join()));
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Pool({} threads)", self.threads())
    }
}

/// The start of a slice whose parts several tasks write.
pub(crate) struct SharedMut<T>(pub *mut T);

// SAFETY: the pointer gives access only through `unsafe` code, which keeps the tasks' parts apart.
unsafe impl<T: Send> Sync for SharedMut<T> {}

impl<T> SharedMut<T> {
    /// # Safety
    /// The range must lie inside the slice, and nothing else may use it while the result lives.
    pub unsafe fn slice<'a>(&self, start: usize, len: usize) -> &'a mut [T] {
        // SAFETY: the caller vouches for the range.
        unsafe { std::slice::from_raw_parts_mut(self.0.add(start), len) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    fn every_chunk_is_visited_once_with_private_scratch() {
        for threads in 1..=3 {
            let pool = Pool::new(threads);
            for len in 0..200 {
                let (mut data, mut visits) = (vec![0; len], vec![0; threads]);
                pool.for_each_chunk_with(&mut data, 7, &mut visits, |index, chunk, visits| {
                    chunk.iter_mut().for_each(|value| *value += index + 1);
                    visits[0] += 1;
                });
                assert!(data.iter().enumerate().all(|(at, &value)| value == at / 7 + 1));
                assert_eq!(visits.iter().sum::<usize>(), len.div_ceil(7));
            }
        }
    }

    #[test]
    fn a_sleeping_worker_joins_the_next_job() {
        let pool = Pool::new(2);
        thread::sleep(3 * SPIN);
        let both = std::sync::Barrier::new(2);
        let leaders = AtomicUsize::new(0);
        pool.run(2, |_, _| _ = leaders.fetch_add(both.wait().is_leader().into(), Relaxed));
        assert_eq!(leaders.into_inner(), 1);
    }

    #[test]
    fn the_pool_survives_a_panic_and_nested_jobs() {
        let pool = Pool::new(2);
        assert!(
            panic::catch_unwind(AssertUnwindSafe(|| pool.run(8, |task, _| assert_ne!(task, 5))))
                .is_err()
        );
        let calls = AtomicUsize::new(0);
        pool.run(4, |_, _| pool.run(3, |_, _| _ = calls.fetch_add(1, Relaxed)));
        assert_eq!(calls.into_inner(), 12);
    }
}
