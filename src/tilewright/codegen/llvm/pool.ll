; The thread pool. Dollar names are filled in by objects.py.
;
; A loop is dealt out in equal ranges, so that a thread meets the same data from one kernel to the
; next. Each thread takes its range in chunks, then helps with the others'. Idle workers spin
; briefly and then sleep. A caller that finds the pool busy runs its loop alone.

; Fields that different threads write are 128 bytes apart.
%Seat = type { i64, ptr, i64, [13 x i64],  ; 0 ticket (counts jobs), 1 pool, 2 number
               i64, i64, [14 x i64] }      ; 4 next iteration, 5 end
%Pool = type { i64, i64, i64, [13 x i64],           ; 0 busy, 1 threads started, 2 spins before sleep
               ptr, ptr, ptr, i64, i64, [11 x i64], ; 4 task, 5 context, 6 closure, 7 team, 8 chunk
               i64, [15 x i64],                     ; 10 workers still busy
               i64, [15 x i64],                     ; 12 sleepers
               [16 x i64], [16 x i64],              ; 14 mutex, 15 condition
               [256 x %Seat] }                      ; 16

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()

define ptr @tw_create_pool(i64 %spins) {
  %end = getelementptr %Pool, ptr null, i64 1
  %bytes = ptrtoint ptr %end to i64
  %pool = call ptr @aligned(i64 %bytes)
  %failed = icmp eq ptr %pool, null
  br i1 %failed, label %done, label %fill
fill:
  call void @llvm.memset.p0.i64(ptr %pool, i8 0, i64 %bytes, i1 false)
  %started.p = getelementptr %Pool, ptr %pool, i64 0, i32 1
  store i64 1, ptr %started.p
  %spins.p = getelementptr %Pool, ptr %pool, i64 0, i32 2
  store i64 %spins, ptr %spins.p
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 14
  %condition = getelementptr %Pool, ptr %pool, i64 0, i32 15
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  br label %done
done:
  ret ptr %pool
}

; One step of a busy wait. It yields now and then, in case there are more threads than cores.
define internal void @relax(i64 %spin) {
  $relax
  %low = and i64 %spin, 255
  %tired = icmp eq i64 %low, 255
  br i1 %tired, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret void
}

; Runs chunks from the thread's own seat, then from each of the others.
define internal void @work(ptr %pool, i64 %thread) {
entry:
  %task.p = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %context.p = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %closure.p = getelementptr %Pool, ptr %pool, i64 0, i32 6
  %team.p = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %chunk.p = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %task = load ptr, ptr %task.p
  %context = load ptr, ptr %context.p
  %closure = load ptr, ptr %closure.p
  %team = load i64, ptr %team.p
  %chunk = load i64, ptr %chunk.p
  br label %visit
visit:
  %visited = phi i64 [0, %entry], [%visited.next, %move]
  %sum = add i64 %thread, %visited
  %seat = urem i64 %sum, %team
  %next.p = getelementptr %Pool, ptr %pool, i64 0, i32 16, i64 %seat, i32 4
  %end.p = getelementptr %Pool, ptr %pool, i64 0, i32 16, i64 %seat, i32 5
  %end = load i64, ptr %end.p
  br label %peek
peek:
  %next = load atomic i64, ptr %next.p monotonic, align 8
  %any = icmp slt i64 %next, %end
  br i1 %any, label %take, label %move
take:
  %begin = atomicrmw add ptr %next.p, i64 %chunk monotonic
  %won = icmp slt i64 %begin, %end
  br i1 %won, label %run, label %move
run:
  %far = add i64 %begin, %chunk
  %stop = call i64 @llvm.smin.i64(i64 %far, i64 %end)
  call void %task(ptr %context, ptr %closure, i64 %begin, i64 %stop, i64 %thread)
  br label %peek
move:
  %visited.next = add i64 %visited, 1
  %more = icmp slt i64 %visited.next, %team
  br i1 %more, label %visit, label %done
done:
  ret void
}

define internal ptr @worker(ptr %seat) {
entry:
  %pool.p = getelementptr %Seat, ptr %seat, i64 0, i32 1
  %thread.p = getelementptr %Seat, ptr %seat, i64 0, i32 2
  %pool = load ptr, ptr %pool.p
  %thread = load i64, ptr %thread.p
  %spins.p = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %spins = load i64, ptr %spins.p
  %pending.p = getelementptr %Pool, ptr %pool, i64 0, i32 10
  %sleepers.p = getelementptr %Pool, ptr %pool, i64 0, i32 12
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 14
  %condition = getelementptr %Pool, ptr %pool, i64 0, i32 15
  br label %idle
idle:
  %served = phi i64 [0, %entry], [%served.next, %serve]
  br label %poll
poll:
  %spin = phi i64 [0, %idle], [%spin.next, %wait]
  %ticket = load atomic i64, ptr %seat acquire, align 8
  %called = icmp ne i64 %ticket, %served
  br i1 %called, label %serve, label %wait
wait:
  call void @relax(i64 %spin)
  %spin.next = add i64 %spin, 1
  %patient = icmp slt i64 %spin, %spins
  br i1 %patient, label %poll, label %lie_down
lie_down:
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %sleepers.p, i64 1 seq_cst
  br label %listen
listen:
  %latest = load atomic i64, ptr %seat seq_cst, align 8
  %woken = icmp ne i64 %latest, %served
  br i1 %woken, label %get_up, label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %listen
get_up:
  atomicrmw sub ptr %sleepers.p, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %serve
serve:
  call void @work(ptr %pool, i64 %thread)
  atomicrmw sub ptr %pending.p, i64 1 release
  %served.next = add i64 %served, 1
  br label %idle
}

; Starts workers until there are %wanted threads, the caller included. Returns how many can be had.
define internal i64 @recruit(ptr %pool, i64 %wanted) {
entry:
  %handle = alloca i64
  %started.p = getelementptr %Pool, ptr %pool, i64 0, i32 1
  br label %check
check:
  %started = load i64, ptr %started.p
  %short = icmp slt i64 %started, %wanted
  br i1 %short, label %start, label %done
start:
  %seat = getelementptr %Pool, ptr %pool, i64 0, i32 16, i64 %started
  %pool.p = getelementptr %Seat, ptr %seat, i64 0, i32 1
  %thread.p = getelementptr %Seat, ptr %seat, i64 0, i32 2
  store ptr %pool, ptr %pool.p
  store i64 %started, ptr %thread.p
  %status = call i32 @pthread_create(ptr %handle, ptr null, ptr @worker, ptr %seat)
  %running = icmp eq i32 %status, 0
  br i1 %running, label %count, label %done
count:
  %started.next = add i64 %started, 1
  store i64 %started.next, ptr %started.p
  br label %check
done:
  %team = call i64 @llvm.smin.i64(i64 %started, i64 %wanted)
  ret i64 %team
}

; Calls task(context, closure, begin, end, thread) until the iterations 0 to %count are done.
define void @tw_parallel(ptr %context, ptr %task, ptr %closure, i64 %count) {
entry:
  %threads.p = getelementptr i8, ptr %context, i64 $threads
  %pool.p = getelementptr i8, ptr %context, i64 $pool
  %threads = load i64, ptr %threads.p
  %pool = load ptr, ptr %pool.p
  %wanted = call i64 @llvm.smin.i64(i64 %threads, i64 %count)
  %several = icmp sgt i64 %wanted, 1
  %pooled = icmp ne ptr %pool, null ; There may have been no memory for one.
  %shared = and i1 %several, %pooled
  br i1 %shared, label %claim, label %alone
claim:
  %was_busy = atomicrmw xchg ptr %pool, i64 1 acquire
  %claimed = icmp eq i64 %was_busy, 0
  br i1 %claimed, label %post, label %alone
alone:
  call void %task(ptr %context, ptr %closure, i64 0, i64 %count, i64 0)
  ret void
post:
  %team = call i64 @recruit(ptr %pool, i64 %wanted)
  %chunks = mul i64 %team, 32
  %whole = udiv i64 %count, %chunks
  %chunk = call i64 @llvm.smax.i64(i64 %whole, i64 1)
  %task.p = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %context.p = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %closure.p = getelementptr %Pool, ptr %pool, i64 0, i32 6
  %team.p = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %chunk.p = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %pending.p = getelementptr %Pool, ptr %pool, i64 0, i32 10
  %sleepers.p = getelementptr %Pool, ptr %pool, i64 0, i32 12
  store ptr %task, ptr %task.p
  store ptr %context, ptr %context.p
  store ptr %closure, ptr %closure.p
  store i64 %team, ptr %team.p
  store i64 %chunk, ptr %chunk.p
  %workers = sub i64 %team, 1
  store atomic i64 %workers, ptr %pending.p monotonic, align 8
  br label %deal
deal:
  %seat = phi i64 [0, %post], [%seat.next, %deal]
  %begin = phi i64 [0, %post], [%end, %deal]
  %seat.next = add i64 %seat, 1
  %scaled = mul i64 %count, %seat.next
  %rounded = add i64 %scaled, %workers
  %end = udiv i64 %rounded, %team
  %next.p = getelementptr %Pool, ptr %pool, i64 0, i32 16, i64 %seat, i32 4
  %end.p = getelementptr %Pool, ptr %pool, i64 0, i32 16, i64 %seat, i32 5
  store atomic i64 %begin, ptr %next.p monotonic, align 8
  store i64 %end, ptr %end.p
  %undealt = icmp slt i64 %seat.next, %team
  br i1 %undealt, label %deal, label %summon
summon:
  %called = phi i64 [0, %deal], [%callee, %ring]
  %callee = add i64 %called, 1
  %uncalled = icmp slt i64 %callee, %team
  br i1 %uncalled, label %ring, label %rouse
ring:
  %ticket.p = getelementptr %Pool, ptr %pool, i64 0, i32 16, i64 %callee
  atomicrmw add ptr %ticket.p, i64 1 seq_cst
  br label %summon
rouse:
  %sleepers = load atomic i64, ptr %sleepers.p seq_cst, align 8
  %asleep = icmp ne i64 %sleepers, 0
  br i1 %asleep, label %wake, label %join
wake:
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 14
  %condition = getelementptr %Pool, ptr %pool, i64 0, i32 15
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %condition)
  br label %join
join:
  call void @work(ptr %pool, i64 0)
  br label %poll
poll:
  %spin = phi i64 [0, %join], [%spin.next, %wait]
  %pending = load atomic i64, ptr %pending.p acquire, align 8
  %finished = icmp eq i64 %pending, 0
  br i1 %finished, label %done, label %wait
wait:
  call void @relax(i64 %spin)
  %spin.next = add i64 %spin, 1
  br label %poll
done:
  store atomic i64 0, ptr %pool release, align 8
  ret void
}
