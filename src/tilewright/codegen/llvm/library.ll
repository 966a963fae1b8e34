; The functions of an exported model; driver/templates/model.h says what each does.
; Dollar names are filled in by library.py, which also adds the tables. It follows pool.ll and context.ll.

%Model = type { ptr, i64, ptr }                       ; 0 weights, 1 threads, 2 a context that no run is using
%Port = type { ptr, ptr, i64, i64, [$rank x i64] }    ; 0 name, 1 dtype, 2 item size, 3 rank, 4 shape
%Tensor = type { ptr, [$rank x i64] }                 ; 0 data, 1 shape
%Message = type { i32, ptr }                          ; The last one has number zero.

declare i32 @tw_main(ptr, ptr, ptr)
declare i32 @pthread_once(ptr, ptr)
declare i32 @pthread_atfork(ptr, ptr, ptr)
declare ptr @calloc(i64, i64)
declare ptr @fopen(ptr, ptr)
declare i64 @fread(ptr, i64, i64, ptr)
declare i32 @fclose(ptr)
declare i32 @snprintf(ptr, i64, ptr, ...)

@pool = internal global ptr null
@pool_once = internal global [2 x i64] [i64 $once_initialiser, i64 0]

; Also runs in the child of a fork, which has none of the workers.
define internal void @start_pool() {
  %pool = call ptr @tw_create_pool(i64 $spins)
  store ptr %pool, ptr @pool
  ret void
}

define internal void @start_first_pool() {
  call void @start_pool()
  call i32 @pthread_atfork(ptr null, ptr null, ptr @start_pool)
  ret void
}

define internal void @complain(ptr %error, ptr %format, ptr %first, ptr %second) {
  %wanted = icmp ne ptr %error, null
  %room = select i1 %wanted, i64 $error_size, i64 0
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %error, i64 %room, ptr %format, ptr %first, ptr %second)
  ret void
}

; The same as weights_checksum in library.py.
define internal i64 @checksum(ptr %words, i64 %count) {
entry:
  br label %check
check:
  %at = phi i64 [0, %entry], [%at.next, %add]
  %sum = phi i64 [0, %entry], [%sum.next, %add]
  %more = icmp ult i64 %at, %count
  br i1 %more, label %add, label %done
add:
  %word.p = getelementptr i64, ptr %words, i64 %at
  %word = load i64, ptr %word.p
  %high = lshr i64 %word, 32
  %mixed = xor i64 %word, %high
  %at.next = add i64 %at, 1
  %odd = add i64 %at, %at.next
  %term = mul i64 %mixed, %odd
  %sum.next = add i64 %sum, %term
  br label %check
done:
  ret i64 %sum
}

define ptr @${name}_open(ptr %path, i32 %threads, ptr %error) {
entry:
  %file = call ptr @fopen(ptr %path, ptr $read_binary)
  %absent = icmp eq ptr %file, null
  br i1 %absent, label %unreadable, label %allocate
unreadable:
  call void @complain(ptr %error, ptr $cannot_open, ptr %path, ptr null)
  ret ptr null
allocate:
  %room = add i64 $weight_bytes, 1 ; To notice a file that is too long.
  %weights = call ptr @aligned(i64 %room)
  %model = call ptr @calloc(i64 3, i64 8)
  %no_weights = icmp eq ptr %weights, null
  %no_model = icmp eq ptr %model, null
  %exhausted = or i1 %no_weights, %no_model
  br i1 %exhausted, label %failed, label %read
read:
  %got = call i64 @fread(ptr %weights, i64 1, i64 %room, ptr %file)
  %whole = icmp eq i64 %got, $weight_bytes
  br i1 %whole, label %verify, label %failed
verify:
  %words = lshr i64 %got, 3
  %sum = call i64 @checksum(ptr %weights, i64 %words)
  %intact = icmp eq i64 %sum, $weight_checksum
  br i1 %intact, label %ready, label %failed
failed:
  %format = phi ptr [$no_memory, %allocate], [$wrong_weights, %read], [$wrong_weights, %verify]
  call void @complain(ptr %error, ptr %format, ptr %path, ptr null)
  call i32 @fclose(ptr %file)
  call void @free(ptr %weights)
  call void @free(ptr %model)
  ret ptr null
ready:
  call i32 @fclose(ptr %file)
  call i32 @pthread_once(ptr @pool_once, ptr @start_first_pool)
  %asked = sext i32 %threads to i64
  %capped = call i64 @llvm.smin.i64(i64 %asked, i64 $max_threads)
  %chosen = icmp sgt i64 %asked, 0
  %team = select i1 %chosen, i64 %capped, i64 $default_threads
  %threads.p = getelementptr %Model, ptr %model, i64 0, i32 1
  store ptr %weights, ptr %model
  store i64 %team, ptr %threads.p
  ret ptr %model
}

define internal void @drop(ptr %context) {
  %none = icmp eq ptr %context, null
  br i1 %none, label %done, label %clear
clear:
  call void @tw_clear(ptr %context)
  call void @free(ptr %context)
  br label %done
done:
  ret void
}

define void @${name}_close(ptr %model) {
  %none = icmp eq ptr %model, null
  br i1 %none, label %done, label %close
close:
  %spare.p = getelementptr %Model, ptr %model, i64 0, i32 2
  %spare = load ptr, ptr %spare.p
  %weights = load ptr, ptr %model
  call void @drop(ptr %spare)
  call void @free(ptr %weights)
  call void @free(ptr %model)
  br label %done
done:
  ret void
}

; Whether every dimension of the tensor is the port's, or not negative where the port's is open.
define internal i1 @fits(ptr %port, ptr %tensor, i64 %rank) {
entry:
  br label %check
check:
  %at = phi i64 [0, %entry], [%at.next, %compare]
  %more = icmp ult i64 %at, %rank
  br i1 %more, label %compare, label %done
compare:
  %wanted.p = getelementptr %Port, ptr %port, i64 0, i32 4, i64 %at
  %given.p = getelementptr %Tensor, ptr %tensor, i64 0, i32 1, i64 %at
  %wanted = load i64, ptr %wanted.p
  %given = load i64, ptr %given.p
  %open = icmp slt i64 %wanted, 0
  %possible = icmp sge i64 %given, 0
  %same = icmp eq i64 %given, %wanted
  %fine = select i1 %open, i1 %possible, i1 %same
  %at.next = add i64 %at, 1
  br i1 %fine, label %check, label %done
done:
  %fits = phi i1 [true, %check], [false, %compare]
  ret i1 %fits
}

; Copies the inputs into the arrays that tw_main takes. Returns the first that does not fit, or -1.
define internal i64 @take_inputs(ptr %inputs, ptr %pointers, ptr %sizes) {
entry:
  br label %check
check:
  %at = phi i64 [0, %entry], [%at.next, %take]
  %cursor = phi ptr [%sizes, %entry], [%cursor.next, %take]
  %more = icmp ult i64 %at, $input_count
  br i1 %more, label %take, label %done
take:
  %port = getelementptr %Port, ptr @${name}_inputs, i64 %at
  %rank.p = getelementptr %Port, ptr %port, i64 0, i32 3
  %rank = load i64, ptr %rank.p
  %tensor = getelementptr %Tensor, ptr %inputs, i64 %at
  %data = load ptr, ptr %tensor
  %at.next = add i64 %at, 1
  %slot = getelementptr ptr, ptr %pointers, i64 %at.next
  store ptr %data, ptr %slot
  %shape = getelementptr %Tensor, ptr %tensor, i64 0, i32 1
  %bytes = shl i64 %rank, 3
  call void @llvm.memcpy.p0.p0.i64(ptr %cursor, ptr %shape, i64 %bytes, i1 false)
  %cursor.next = getelementptr i64, ptr %cursor, i64 %rank
  %fits = call i1 @fits(ptr %port, ptr %tensor, i64 %rank)
  br i1 %fits, label %check, label %done
done:
  %culprit = phi i64 [-1, %check], [%at, %take]
  ret i64 %culprit
}

define internal void @give_outputs(ptr %outputs, ptr %pointers, ptr %sizes) {
entry:
  %slots = getelementptr [$input_count x ptr], ptr %pointers, i64 1, i64 1
  %first = getelementptr i64, ptr %sizes, i64 $input_dimensions
  br label %check
check:
  %at = phi i64 [0, %entry], [%at.next, %give]
  %cursor = phi ptr [%first, %entry], [%cursor.next, %give]
  %more = icmp ult i64 %at, $output_count
  br i1 %more, label %give, label %done
give:
  %rank.p = getelementptr %Port, ptr @${name}_outputs, i64 %at, i32 3
  %rank = load i64, ptr %rank.p
  %slot = getelementptr ptr, ptr %slots, i64 %at
  %data = load ptr, ptr %slot
  %tensor = getelementptr %Tensor, ptr %outputs, i64 %at
  store ptr %data, ptr %tensor
  %shape = getelementptr %Tensor, ptr %tensor, i64 0, i32 1
  %bytes = shl i64 %rank, 3
  call void @llvm.memcpy.p0.p0.i64(ptr %shape, ptr %cursor, i64 %bytes, i1 false)
  %cursor.next = getelementptr i64, ptr %cursor, i64 %rank
  %at.next = add i64 %at, 1
  br label %check
done:
  ret void
}

define void @${name}_free_outputs(ptr %outputs) {
entry:
  br label %check
check:
  %at = phi i64 [0, %entry], [%at.next, %release]
  %more = icmp ult i64 %at, $output_count
  br i1 %more, label %release, label %done
release:
  %tensor = getelementptr %Tensor, ptr %outputs, i64 %at
  %data = load ptr, ptr %tensor
  call void @free(ptr %data)
  store ptr null, ptr %tensor
  %at.next = add i64 %at, 1
  br label %check
done:
  ret void
}

define internal ptr @message_of(i32 %status) {
entry:
  br label %look
look:
  %message = phi ptr [@messages, %entry], [%message.next, %look]
  %number = load i32, ptr %message
  %message.next = getelementptr %Message, ptr %message, i64 1
  %found = icmp eq i32 %number, %status
  %last = icmp eq i32 %number, 0
  %stop = or i1 %found, %last
  br i1 %stop, label %done, label %look
done:
  %text.p = getelementptr %Message, ptr %message, i64 0, i32 1
  %text = load ptr, ptr %text.p
  ret ptr %text
}

define i32 @${name}_run(ptr %model, ptr %inputs, ptr %outputs, ptr %error) {
entry:
  %pointers = alloca [$pointer_count x ptr]
  %sizes = alloca [$size_count x i64]
  store [$pointer_count x ptr] zeroinitializer, ptr %pointers
  store [$size_count x i64] zeroinitializer, ptr %sizes
  call void @give_outputs(ptr %outputs, ptr %pointers, ptr %sizes) ; Empty ones, in case of an early return.
  %culprit = call i64 @take_inputs(ptr %inputs, ptr %pointers, ptr %sizes)
  %fitting = icmp slt i64 %culprit, 0
  br i1 %fitting, label %borrow, label %misfit
misfit:
  %demand.p = getelementptr ptr, ptr @demands, i64 %culprit
  %demand = load ptr, ptr %demand.p
  call void @complain(ptr %error, ptr $two_strings, ptr $nothing, ptr %demand)
  ret i32 1
borrow:
  %spare.p = getelementptr %Model, ptr %model, i64 0, i32 2
  %spare = atomicrmw xchg ptr %spare.p, ptr null acquire
  %has_spare = icmp ne ptr %spare, null
  br i1 %has_spare, label %run, label %create
create:
  %fresh = call ptr @calloc(i64 1, i64 $context_bytes)
  %created = icmp ne ptr %fresh, null
  br i1 %created, label %run, label %exhausted
exhausted:
  call void @complain(ptr %error, ptr $no_memory, ptr null, ptr null)
  ret i32 1
run:
  %context = phi ptr [%spare, %borrow], [%fresh, %create]
  %team.p = getelementptr %Model, ptr %model, i64 0, i32 1
  %threads.p = getelementptr i8, ptr %context, i64 $threads
  %pool.p = getelementptr i8, ptr %context, i64 $pool
  %weights = load ptr, ptr %model
  %team = load i64, ptr %team.p
  %pool = load ptr, ptr @pool
  store ptr %weights, ptr %pointers
  store i64 %team, ptr %threads.p
  store ptr %pool, ptr %pool.p
  %status = call i32 @tw_main(ptr %context, ptr %pointers, ptr %sizes)
  call void @give_outputs(ptr %outputs, ptr %pointers, ptr %sizes)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %succeeded, label %failed
succeeded:
  %displaced = atomicrmw xchg ptr %spare.p, ptr %context acq_rel
  call void @drop(ptr %displaced)
  ret i32 0
failed:
  %step.p = getelementptr i8, ptr %context, i64 $step
  %step = load i64, ptr %step.p
  %place.p = getelementptr ptr, ptr @places, i64 %step
  %place = load ptr, ptr %place.p
  %cause = call ptr @message_of(i32 %status)
  call void @complain(ptr %error, ptr $two_strings, ptr %place, ptr %cause)
  call void @${name}_free_outputs(ptr %outputs)
  call void @drop(ptr %context)
  ret i32 1
}
