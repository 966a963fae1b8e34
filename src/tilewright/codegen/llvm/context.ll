; What a run needs besides threads: memory, and a note of where it has got to.
; Dollar names are filled in by objects.py; most are the offsets of runtime.abi.Context.
;
; Each context keeps the blocks that it has allocated and hands them out again, so a steady run
; never calls malloc. When none fits, a free one that is too small makes way: memory stays flat.

%Block = type { ptr, i64, i64, [5 x i64] } ; 0 next, 1 capacity, 2 in use; the data follows

declare i32 @posix_memalign(ptr, i64, i64)
declare i32 @madvise(ptr, i64, i32)
declare i32 @clock_gettime(i32, ptr)
declare void @free(ptr)

; Null if there is no such memory. Large blocks ask for huge pages.
define internal ptr @aligned(i64 %bytes) {
entry:
  %result = alloca ptr
  %large = icmp uge i64 %bytes, 2097152
  %alignment = select i1 %large, i64 2097152, i64 128
  %some = call i64 @llvm.umax.i64(i64 %bytes, i64 1)
  %status = call i32 @posix_memalign(ptr %result, i64 %alignment, i64 %some)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %got, label %failed
failed:
  ret ptr null
got:
  %memory = load ptr, ptr %result
  br i1 %large, label %advise, label %done
advise:
  call i32 @madvise(ptr %memory, i64 %bytes, i32 $huge_page_advice)
  br label %done
done:
  ret ptr %memory
}

define noalias ptr @tw_allocate(ptr %context, i64 %bytes) {
entry:
  %head = getelementptr i8, ptr %context, i64 $blocks
  %absurd = icmp ugt i64 %bytes, 281474976710656
  %fourfold = shl i64 %bytes, 2
  %roomiest = add i64 %fourfold, 65536
  br i1 %absurd, label %failed, label %scan
scan:
  %link = phi ptr [%head, %entry], [%block, %weigh]
  %best = phi ptr [null, %entry], [%best.next, %weigh]
  %best.size = phi i64 [%roomiest, %entry], [%best.size.next, %weigh]
  %victim.link = phi ptr [null, %entry], [%victim.link.next, %weigh]
  %victim.size = phi i64 [0, %entry], [%victim.size.next, %weigh]
  %block = load ptr, ptr %link
  %last = icmp eq ptr %block, null
  br i1 %last, label %choose, label %weigh
weigh:
  %size.p = getelementptr %Block, ptr %block, i64 0, i32 1
  %used.p = getelementptr %Block, ptr %block, i64 0, i32 2
  %size = load i64, ptr %size.p
  %used = load i64, ptr %used.p
  %vacant = icmp eq i64 %used, 0
  %fits = icmp uge i64 %size, %bytes
  %tighter = icmp ult i64 %size, %best.size
  %usable = and i1 %vacant, %fits
  %better = and i1 %usable, %tighter
  %best.next = select i1 %better, ptr %block, ptr %best
  %best.size.next = select i1 %better, i64 %size, i64 %best.size
  %spare = xor i1 %vacant, %usable
  %larger = icmp ugt i64 %size, %victim.size
  %riper = and i1 %spare, %larger
  %victim.link.next = select i1 %riper, ptr %link, ptr %victim.link
  %victim.size.next = select i1 %riper, i64 %size, i64 %victim.size
  br label %scan
choose:
  %found = icmp ne ptr %best, null
  br i1 %found, label %claim, label %make_room
make_room:
  %has_victim = icmp ne ptr %victim.link, null
  br i1 %has_victim, label %evict, label %grow
evict:
  %victim = load ptr, ptr %victim.link
  %follower = load ptr, ptr %victim
  store ptr %follower, ptr %victim.link
  call void @free(ptr %victim)
  br label %grow
grow:
  %total = add i64 %bytes, 64
  %fresh = call ptr @aligned(i64 %total)
  %exhausted = icmp eq ptr %fresh, null
  br i1 %exhausted, label %failed, label %enlist
enlist:
  %first = load ptr, ptr %head
  store ptr %first, ptr %fresh
  store ptr %fresh, ptr %head
  %capacity.p = getelementptr %Block, ptr %fresh, i64 0, i32 1
  store i64 %bytes, ptr %capacity.p
  br label %claim
claim:
  %chosen = phi ptr [%best, %choose], [%fresh, %enlist]
  %claimed.p = getelementptr %Block, ptr %chosen, i64 0, i32 2
  store i64 1, ptr %claimed.p
  %data = getelementptr %Block, ptr %chosen, i64 1
  ret ptr %data
failed:
  ret ptr null
}

define i32 @tw_release(ptr %context, ptr %data) {
  %used.p = getelementptr %Block, ptr %data, i64 -1, i32 2
  store i64 0, ptr %used.p
  ret i32 0
}

define internal i32 @deliver(ptr %slot, ptr %memory) {
  store ptr %memory, ptr %slot
  %failed = icmp eq ptr %memory, null
  %status = select i1 %failed, i32 $out_of_memory, i32 0
  ret i32 %status
}

define i32 @tw_acquire(ptr %context, ptr %slot, i64 %bytes) {
  %memory = call ptr @tw_allocate(ptr %context, i64 %bytes)
  %status = call i32 @deliver(ptr %slot, ptr %memory)
  ret i32 %status
}

; Memory that the caller of the program will own, and must pass to tw_free.
define i32 @tw_acquire_output(ptr %context, ptr %slot, i64 %bytes) {
  %memory = call ptr @aligned(i64 %bytes)
  %status = call i32 @deliver(ptr %slot, ptr %memory)
  ret i32 %status
}

define void @tw_free(ptr %memory) {
  call void @free(ptr %memory)
  ret void
}

; Frees every block, in use or not: after a failed run, or when the context is dropped.
define void @tw_clear(ptr %context) {
entry:
  %head = getelementptr i8, ptr %context, i64 $blocks
  br label %check
check:
  %block = load ptr, ptr %head
  %empty = icmp eq ptr %block, null
  br i1 %empty, label %done, label %drop
drop:
  %next = load ptr, ptr %block
  store ptr %next, ptr %head
  call void @free(ptr %block)
  br label %check
done:
  ret void
}

define i32 @tw_copy(ptr %context, ptr %to, ptr %from, i64 %bytes) {
  call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %bytes, i1 false)
  ret i32 0
}

; Adds %added bytes after the first %used of the block in %slot, first moving to one of %room if need be.
define i32 @tw_append(ptr %context, ptr %slot, i64 %used, ptr %from, i64 %added, i64 %room) {
entry:
  %old = load ptr, ptr %slot
  %capacity.p = getelementptr %Block, ptr %old, i64 -1, i32 1
  %capacity = load i64, ptr %capacity.p
  %needed = add i64 %used, %added
  %fits = icmp ule i64 %needed, %capacity
  br i1 %fits, label %add, label %grow
grow:
  %new = call ptr @tw_allocate(ptr %context, i64 %room)
  %exhausted = icmp eq ptr %new, null
  br i1 %exhausted, label %failed, label %move
move:
  call i32 @tw_copy(ptr %context, ptr %new, ptr %old, i64 %used)
  call i32 @tw_release(ptr %context, ptr %old)
  store ptr %new, ptr %slot
  br label %add
add:
  %data = load ptr, ptr %slot
  %end = getelementptr i8, ptr %data, i64 %used
  call i32 @tw_copy(ptr %context, ptr %end, ptr %from, i64 %added)
  ret i32 0
failed:
  ret i32 $out_of_memory
}

define internal i64 @nanoseconds(i32 %clock) {
  %time = alloca { i64, i64 }
  call i32 @clock_gettime(i32 %clock, ptr %time)
  %fraction.p = getelementptr i64, ptr %time, i64 1
  %seconds = load i64, ptr %time
  %fraction = load i64, ptr %fraction.p
  %scaled = mul i64 %seconds, 1000000000
  %now = add i64 %scaled, %fraction
  ret i64 %now
}

; Calls the context's poll function, if it has one, five times a second. A shorter run never calls it.
define internal i32 @poll_if_due(ptr %context) {
entry:
  %poll.p = getelementptr i8, ptr %context, i64 $poll
  %due.p = getelementptr i8, ptr %context, i64 $poll_at
  %poll = load ptr, ptr %poll.p
  %listening = icmp ne ptr %poll, null
  br i1 %listening, label %look, label %carry_on
look:
  %now = call i64 @nanoseconds(i32 $coarse_clock)
  %due = load i64, ptr %due.p
  %late = icmp sge i64 %now, %due
  br i1 %late, label %postpone, label %carry_on
postpone:
  %due.next = add i64 %now, 200000000
  store i64 %due.next, ptr %due.p
  %starting = icmp eq i64 %due, 0
  br i1 %starting, label %carry_on, label %ask
ask:
  %status = call i32 %poll()
  ret i32 %status
carry_on:
  ret i32 0
}

; Notes that step %next begins. When profiling, charges the time since the last call to the last step.
; Returns an error number if the run should stop.
define i32 @tw_step(ptr %context, i64 %next) {
entry:
  %step.p = getelementptr i8, ptr %context, i64 $step
  %profile.p = getelementptr i8, ptr %context, i64 $profile
  %step = load i64, ptr %step.p
  store i64 %next, ptr %step.p
  %profile = load ptr, ptr %profile.p
  %profiling = icmp ne ptr %profile, null
  br i1 %profiling, label %charge, label %done
charge:
  %now = call i64 @nanoseconds(i32 $monotonic_clock)
  %clock.p = getelementptr i8, ptr %context, i64 $clock
  %before = load i64, ptr %clock.p
  store i64 %now, ptr %clock.p
  %elapsed = sub i64 %now, %before
  %total.p = getelementptr i64, ptr %profile, i64 %step
  %total = load i64, ptr %total.p
  %total.next = add i64 %total, %elapsed
  store i64 %total.next, ptr %total.p
  br label %done
done:
  %request = call i32 @poll_if_due(ptr %context)
  %error = load atomic i32, ptr %context monotonic, align 4
  %failed = icmp ne i32 %error, 0
  %status = select i1 %failed, i32 %error, i32 %request
  ret i32 %status
}

; When profiling, keeps the largest %size seen in entry %entry.number of the profile.
define i32 @tw_note(ptr %context, i64 %entry.number, i64 %size) {
entry:
  %profile.p = getelementptr i8, ptr %context, i64 $profile
  %profile = load ptr, ptr %profile.p
  %profiling = icmp ne ptr %profile, null
  br i1 %profiling, label %note, label %done
note:
  %largest.p = getelementptr i64, ptr %profile, i64 %entry.number
  atomicrmw max ptr %largest.p, i64 %size monotonic
  br label %done
done:
  ret i32 0
}
