; Written by generate.py from context.c and its headers, whose SHA-256 is 0e36190cafda4528563105a97164382eb25728c9e51b86195dc67247e45dc734

%struct.Context = type { i32, i64, %struct.Pool*, %struct.Block*, i64, i64*, i64, i32 ()*, i64, i8*, i64, i64, [15 x i64] }
%struct.Pool = type opaque
%struct.Block = type { %struct.Block*, i64, i8, [47 x i8] }
%struct.Timespec = type { i64, i64 }

@tw_huge_page_advice = external local_unnamed_addr constant i32, align 4
@tw_monotonic_clock = external local_unnamed_addr constant i32, align 4
@tw_coarse_clock = external local_unnamed_addr constant i32, align 4

; Function Attrs: nounwind
define i8* @tw_aligned(i64 noundef %bytes) local_unnamed_addr #0 {
entry:
  %memory = alloca i8*, align 8
  %0 = bitcast i8** %memory to i8*
  call void @llvm.lifetime.start.p0i8(i64 8, i8* nonnull %0) #8
  %cmp = icmp ugt i64 %bytes, 2097151
  %cond = select i1 %cmp, i64 2097152, i64 128
  %cmp1 = icmp ugt i64 %bytes, 1
  %cond2 = select i1 %cmp1, i64 %bytes, i64 1
  %call = call i32 @posix_memalign(i8** noundef nonnull %memory, i64 noundef %cond, i64 noundef %cond2) #9
  %tobool.not = icmp eq i32 %call, 0
  br i1 %tobool.not, label %if.end, label %cleanup

if.end:                                           ; preds = %entry
  br i1 %cmp, label %if.then4, label %if.end6

if.then4:                                         ; preds = %if.end
  %1 = load i8*, i8** %memory, align 8, !tbaa !3
  %2 = load i32, i32* @tw_huge_page_advice, align 4, !tbaa !7
  %call5 = call i32 @madvise(i8* noundef %1, i64 noundef %bytes, i32 noundef %2) #9
  br label %if.end6

if.end6:                                          ; preds = %if.then4, %if.end
  %3 = load i8*, i8** %memory, align 8, !tbaa !3
  br label %cleanup

cleanup:                                          ; preds = %entry, %if.end6
  %retval.0 = phi i8* [ %3, %if.end6 ], [ null, %entry ]
  call void @llvm.lifetime.end.p0i8(i64 8, i8* nonnull %0) #8
  ret i8* %retval.0
}

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.start.p0i8(i64 immarg, i8* nocapture) #1

declare i32 @posix_memalign(i8** noundef, i64 noundef, i64 noundef) local_unnamed_addr #2

declare i32 @madvise(i8* noundef, i64 noundef, i32 noundef) local_unnamed_addr #2

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.end.p0i8(i64 immarg, i8* nocapture) #1

; Function Attrs: nounwind
define void @tw_free(i8* noundef %memory) local_unnamed_addr #0 {
entry:
  call void @free(i8* noundef %memory) #9
  ret void
}

declare void @free(i8* noundef) local_unnamed_addr #2

; Function Attrs: nounwind
define i8* @tw_allocate(%struct.Context* noundef %context, i64 noundef %bytes) local_unnamed_addr #0 {
entry:
  %memory.i = alloca i8*, align 8
  %cmp = icmp ugt i64 %bytes, 281474976710656
  br i1 %cmp, label %return, label %if.end

if.end:                                           ; preds = %entry
  %blocks = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 3
  %0 = load %struct.Block*, %struct.Block** %blocks, align 8, !tbaa !3
  %tobool.not63 = icmp eq %struct.Block* %0, null
  br i1 %tobool.not63, label %for.cond.cleanup, label %for.body.lr.ph

for.body.lr.ph:                                   ; preds = %if.end
  %mul = shl i64 %bytes, 2
  %add = add i64 %mul, 65536
  br label %for.body

for.cond.cleanup:                                 ; preds = %for.inc, %if.end
  %tightest.0.lcssa = phi %struct.Block* [ null, %if.end ], [ %tightest.1, %for.inc ]
  %largest_too_small.0.lcssa = phi %struct.Block** [ null, %if.end ], [ %largest_too_small.1, %for.inc ]
  %tobool19.not = icmp eq %struct.Block* %tightest.0.lcssa, null
  br i1 %tobool19.not, label %if.then20, label %if.end32

for.body:                                         ; preds = %for.body.lr.ph, %for.inc
  %1 = phi %struct.Block* [ %0, %for.body.lr.ph ], [ %7, %for.inc ]
  %link.067 = phi %struct.Block** [ %blocks, %for.body.lr.ph ], [ %next, %for.inc ]
  %largest_too_small.066 = phi %struct.Block** [ null, %for.body.lr.ph ], [ %largest_too_small.1, %for.inc ]
  %tightest.064 = phi %struct.Block* [ null, %for.body.lr.ph ], [ %tightest.1, %for.inc ]
  %in_use = getelementptr inbounds %struct.Block, %struct.Block* %1, i64 0, i32 2
  %2 = load i8, i8* %in_use, align 16, !tbaa !9, !range !13
  %tobool1.not = icmp eq i8 %2, 0
  br i1 %tobool1.not, label %if.end3, label %for.inc

if.end3:                                          ; preds = %for.body
  %capacity = getelementptr inbounds %struct.Block, %struct.Block* %1, i64 0, i32 1
  %3 = load i64, i64* %capacity, align 8, !tbaa !14
  %cmp4 = icmp ult i64 %3, %bytes
  br i1 %cmp4, label %if.then5, label %if.else

if.then5:                                         ; preds = %if.end3
  %tobool6.not = icmp eq %struct.Block** %largest_too_small.066, null
  br i1 %tobool6.not, label %if.then10, label %lor.lhs.false

lor.lhs.false:                                    ; preds = %if.then5
  %4 = load %struct.Block*, %struct.Block** %largest_too_small.066, align 8, !tbaa !3
  %capacity8 = getelementptr inbounds %struct.Block, %struct.Block* %4, i64 0, i32 1
  %5 = load i64, i64* %capacity8, align 8, !tbaa !14
  %cmp9 = icmp ugt i64 %3, %5
  br i1 %cmp9, label %if.then10, label %for.inc

if.then10:                                        ; preds = %lor.lhs.false, %if.then5
  br label %for.inc

if.else:                                          ; preds = %if.end3
  %tobool13.not = icmp eq %struct.Block* %tightest.064, null
  br i1 %tobool13.not, label %cond.end, label %cond.true

cond.true:                                        ; preds = %if.else
  %capacity14 = getelementptr inbounds %struct.Block, %struct.Block* %tightest.064, i64 0, i32 1
  %6 = load i64, i64* %capacity14, align 8, !tbaa !14
  br label %cond.end

cond.end:                                         ; preds = %if.else, %cond.true
  %cond = phi i64 [ %6, %cond.true ], [ %add, %if.else ]
  %cmp15 = icmp ult i64 %3, %cond
  %spec.select = select i1 %cmp15, %struct.Block* %1, %struct.Block* %tightest.064
  br label %for.inc

for.inc:                                          ; preds = %cond.end, %if.then10, %lor.lhs.false, %for.body
  %tightest.1 = phi %struct.Block* [ %tightest.064, %for.body ], [ %tightest.064, %if.then10 ], [ %tightest.064, %lor.lhs.false ], [ %spec.select, %cond.end ]
  %largest_too_small.1 = phi %struct.Block** [ %largest_too_small.066, %for.body ], [ %link.067, %if.then10 ], [ %largest_too_small.066, %lor.lhs.false ], [ %largest_too_small.066, %cond.end ]
  %next = getelementptr inbounds %struct.Block, %struct.Block* %1, i64 0, i32 0
  %7 = load %struct.Block*, %struct.Block** %next, align 8, !tbaa !3
  %tobool.not = icmp eq %struct.Block* %7, null
  br i1 %tobool.not, label %for.cond.cleanup, label %for.body, !llvm.loop !15

if.then20:                                        ; preds = %for.cond.cleanup
  %tobool21.not = icmp eq %struct.Block** %largest_too_small.0.lcssa, null
  br i1 %tobool21.not, label %if.end23, label %if.then22

if.then22:                                        ; preds = %if.then20
  %8 = load %struct.Block*, %struct.Block** %largest_too_small.0.lcssa, align 8, !tbaa !3
  %next.i = getelementptr inbounds %struct.Block, %struct.Block* %8, i64 0, i32 0
  %9 = load %struct.Block*, %struct.Block** %next.i, align 64, !tbaa !18
  store %struct.Block* %9, %struct.Block** %largest_too_small.0.lcssa, align 8, !tbaa !3
  %10 = bitcast %struct.Block* %8 to i8*
  call void @free(i8* noundef %10) #9
  br label %if.end23

if.end23:                                         ; preds = %if.then22, %if.then20
  %add24 = add i64 %bytes, 64
  %11 = bitcast i8** %memory.i to i8*
  call void @llvm.lifetime.start.p0i8(i64 8, i8* nonnull %11) #8
  %cmp.i = icmp ugt i64 %add24, 2097151
  %cond.i = select i1 %cmp.i, i64 2097152, i64 128
  %cmp1.i = icmp ugt i64 %add24, 1
  %cond2.i = select i1 %cmp1.i, i64 %add24, i64 1
  %call.i = call i32 @posix_memalign(i8** noundef nonnull %memory.i, i64 noundef %cond.i, i64 noundef %cond2.i) #9
  %tobool.not.i = icmp eq i32 %call.i, 0
  br i1 %tobool.not.i, label %if.end.i, label %tw_aligned.exit

if.end.i:                                         ; preds = %if.end23
  br i1 %cmp.i, label %if.then4.i, label %if.end6.i

if.then4.i:                                       ; preds = %if.end.i
  %12 = load i8*, i8** %memory.i, align 8, !tbaa !3
  %13 = load i32, i32* @tw_huge_page_advice, align 4, !tbaa !7
  %call5.i = call i32 @madvise(i8* noundef %12, i64 noundef %add24, i32 noundef %13) #9
  br label %if.end6.i

if.end6.i:                                        ; preds = %if.then4.i, %if.end.i
  %14 = load i8*, i8** %memory.i, align 8, !tbaa !3
  br label %tw_aligned.exit

tw_aligned.exit:                                  ; preds = %if.end23, %if.end6.i
  %retval.0.i = phi i8* [ %14, %if.end6.i ], [ null, %if.end23 ]
  call void @llvm.lifetime.end.p0i8(i64 8, i8* nonnull %11) #8
  %tobool25.not = icmp eq i8* %retval.0.i, null
  br i1 %tobool25.not, label %return, label %if.end27

if.end27:                                         ; preds = %tw_aligned.exit
  %15 = bitcast i8* %retval.0.i to %struct.Block*
  %16 = load %struct.Block*, %struct.Block** %blocks, align 8, !tbaa !19
  %next29 = bitcast i8* %retval.0.i to %struct.Block**
  store %struct.Block* %16, %struct.Block** %next29, align 64, !tbaa !18
  %capacity30 = getelementptr inbounds i8, i8* %retval.0.i, i64 8
  %17 = bitcast i8* %capacity30 to i64*
  store i64 %bytes, i64* %17, align 8, !tbaa !14
  %18 = bitcast %struct.Block** %blocks to i8**
  store i8* %retval.0.i, i8** %18, align 8, !tbaa !19
  br label %if.end32

if.end32:                                         ; preds = %if.end27, %for.cond.cleanup
  %tightest.2 = phi %struct.Block* [ %tightest.0.lcssa, %for.cond.cleanup ], [ %15, %if.end27 ]
  %in_use33 = getelementptr inbounds %struct.Block, %struct.Block* %tightest.2, i64 0, i32 2
  store i8 1, i8* %in_use33, align 16, !tbaa !9
  %add.ptr = getelementptr inbounds %struct.Block, %struct.Block* %tightest.2, i64 1
  %19 = bitcast %struct.Block* %add.ptr to i8*
  br label %return

return:                                           ; preds = %if.end32, %tw_aligned.exit, %entry
  %retval.1 = phi i8* [ null, %entry ], [ %19, %if.end32 ], [ null, %tw_aligned.exit ]
  ret i8* %retval.1
}

; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn writeonly
define i32 @tw_release(%struct.Context* nocapture readnone %context, i8* nocapture noundef writeonly %data) local_unnamed_addr #3 {
entry:
  %0 = getelementptr inbounds i8, i8* %data, i64 -48
  store i8 0, i8* %0, align 16, !tbaa !9
  ret i32 0
}

; Function Attrs: nounwind
define i32 @tw_acquire(%struct.Context* noundef %context, i8** nocapture noundef writeonly %slot, i64 noundef %bytes) local_unnamed_addr #0 {
entry:
  %call = call i8* @tw_allocate(%struct.Context* noundef %context, i64 noundef %bytes) #10
  store i8* %call, i8** %slot, align 8, !tbaa !3
  %tobool.not = icmp eq i8* %call, null
  %cond = sext i1 %tobool.not to i32
  ret i32 %cond
}

; Function Attrs: nounwind
define i32 @tw_acquire_output(%struct.Context* nocapture readnone %context, i8** nocapture noundef %slot, i64 noundef %bytes) local_unnamed_addr #0 {
entry:
  %memory.i = alloca i8*, align 8
  %0 = load i8*, i8** %slot, align 8, !tbaa !3
  %tobool.not = icmp eq i8* %0, null
  br i1 %tobool.not, label %if.end, label %land.lhs.true

land.lhs.true:                                    ; preds = %entry
  %1 = bitcast i8* %0 to i64*
  %2 = load i64, i64* %1, align 8, !tbaa !21
  %cmp.not = icmp ult i64 %2, %bytes
  %div = lshr i64 %2, 1
  %cmp2.not = icmp ugt i64 %div, %bytes
  %or.cond = or i1 %cmp.not, %cmp2.not
  br i1 %or.cond, label %if.end, label %cleanup

if.end:                                           ; preds = %land.lhs.true, %entry
  call void @free(i8* noundef %0) #9
  %3 = bitcast i8** %memory.i to i8*
  call void @llvm.lifetime.start.p0i8(i64 8, i8* nonnull %3) #8
  %cmp.i = icmp ugt i64 %bytes, 2097151
  %cond.i = select i1 %cmp.i, i64 2097152, i64 128
  %cmp1.i = icmp ugt i64 %bytes, 1
  %cond2.i = select i1 %cmp1.i, i64 %bytes, i64 1
  %call.i = call i32 @posix_memalign(i8** noundef nonnull %memory.i, i64 noundef %cond.i, i64 noundef %cond2.i) #9
  %tobool.not.i = icmp eq i32 %call.i, 0
  br i1 %tobool.not.i, label %if.end.i, label %tw_aligned.exit

if.end.i:                                         ; preds = %if.end
  br i1 %cmp.i, label %if.then4.i, label %if.end6.i

if.then4.i:                                       ; preds = %if.end.i
  %4 = load i8*, i8** %memory.i, align 8, !tbaa !3
  %5 = load i32, i32* @tw_huge_page_advice, align 4, !tbaa !7
  %call5.i = call i32 @madvise(i8* noundef %4, i64 noundef %bytes, i32 noundef %5) #9
  br label %if.end6.i

if.end6.i:                                        ; preds = %if.then4.i, %if.end.i
  %6 = load i8*, i8** %memory.i, align 8, !tbaa !3
  br label %tw_aligned.exit

tw_aligned.exit:                                  ; preds = %if.end, %if.end6.i
  %retval.0.i = phi i8* [ %6, %if.end6.i ], [ null, %if.end ]
  call void @llvm.lifetime.end.p0i8(i64 8, i8* nonnull %3) #8
  store i8* %retval.0.i, i8** %slot, align 8, !tbaa !3
  %tobool3.not = icmp eq i8* %retval.0.i, null
  %cond = sext i1 %tobool3.not to i32
  br label %cleanup

cleanup:                                          ; preds = %land.lhs.true, %tw_aligned.exit
  %retval.0 = phi i32 [ %cond, %tw_aligned.exit ], [ 0, %land.lhs.true ]
  ret i32 %retval.0
}

; Function Attrs: nounwind
define void @tw_clear(%struct.Context* nocapture noundef %context) local_unnamed_addr #0 {
entry:
  %blocks = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 3
  %0 = load %struct.Block*, %struct.Block** %blocks, align 8, !tbaa !19
  %tobool.not3 = icmp eq %struct.Block* %0, null
  br i1 %tobool.not3, label %while.end, label %while.body

while.body:                                       ; preds = %entry, %while.body
  %1 = phi %struct.Block* [ %4, %while.body ], [ %0, %entry ]
  %next.i = getelementptr inbounds %struct.Block, %struct.Block* %1, i64 0, i32 0
  %2 = load %struct.Block*, %struct.Block** %next.i, align 64, !tbaa !18
  store %struct.Block* %2, %struct.Block** %blocks, align 8, !tbaa !3
  %3 = bitcast %struct.Block* %1 to i8*
  call void @free(i8* noundef nonnull %3) #9
  %4 = load %struct.Block*, %struct.Block** %blocks, align 8, !tbaa !19
  %tobool.not = icmp eq %struct.Block* %4, null
  br i1 %tobool.not, label %while.end, label %while.body, !llvm.loop !22

while.end:                                        ; preds = %while.body, %entry
  ret void
}

; Function Attrs: mustprogress nofree nosync nounwind willreturn
define i32 @tw_copy(%struct.Context* nocapture readnone %context, i8* nocapture noundef writeonly %to, i8* nocapture noundef readonly %from, i64 noundef %bytes) local_unnamed_addr #4 {
entry:
  call void @llvm.memmove.p0i8.p0i8.i64(i8* align 1 %to, i8* align 1 %from, i64 %bytes, i1 false)
  ret i32 0
}

; Function Attrs: argmemonly mustprogress nofree nounwind willreturn
declare void @llvm.memmove.p0i8.p0i8.i64(i8* nocapture writeonly, i8* nocapture readonly, i64, i1 immarg) #5

; Function Attrs: nounwind
define i32 @tw_append(%struct.Context* noundef %context, i8** nocapture noundef %slot, i64 noundef %used, i8* nocapture noundef readonly %from, i64 noundef %added, i64 noundef %room) local_unnamed_addr #0 {
entry:
  %add = add i64 %added, %used
  %0 = load i8*, i8** %slot, align 8, !tbaa !3
  %capacity = getelementptr inbounds i8, i8* %0, i64 -56
  %1 = bitcast i8* %capacity to i64*
  %2 = load i64, i64* %1, align 8, !tbaa !14
  %cmp = icmp ugt i64 %add, %2
  br i1 %cmp, label %if.then, label %if.end5

if.then:                                          ; preds = %entry
  %call1 = call i8* @tw_allocate(%struct.Context* noundef %context, i64 noundef %room) #10
  %tobool.not = icmp eq i8* %call1, null
  br i1 %tobool.not, label %return, label %if.end

if.end:                                           ; preds = %if.then
  %3 = load i8*, i8** %slot, align 8, !tbaa !3
  call void @llvm.memmove.p0i8.p0i8.i64(i8* nonnull align 1 %call1, i8* align 1 %3, i64 %used, i1 false) #8
  %4 = load i8*, i8** %slot, align 8, !tbaa !3
  %5 = getelementptr inbounds i8, i8* %4, i64 -48
  store i8 0, i8* %5, align 16, !tbaa !9
  store i8* %call1, i8** %slot, align 8, !tbaa !3
  br label %if.end5

if.end5:                                          ; preds = %if.end, %entry
  %6 = load i8*, i8** %slot, align 8, !tbaa !3
  %add.ptr = getelementptr inbounds i8, i8* %6, i64 %used
  call void @llvm.memmove.p0i8.p0i8.i64(i8* align 1 %add.ptr, i8* align 1 %from, i64 %added, i1 false) #8
  br label %return

return:                                           ; preds = %if.then, %if.end5
  %retval.1 = phi i32 [ 0, %if.end5 ], [ -1, %if.then ]
  ret i32 %retval.1
}

; Function Attrs: nounwind
define i32 @tw_extend(%struct.Context* nocapture noundef readnone %context, i8** nocapture noundef %moved, i8** nocapture noundef %cache, i8* noundef %past, i8* nocapture noundef readonly %new, i32* nocapture noundef readonly %starts, i64 noundef %group, i64 noundef %rows, i64 noundef %item, i64 noundef %used, i64 noundef %room, i64 noundef %added, i64 noundef %length, i64 noundef %wanted) local_unnamed_addr #0 {
entry:
  %memory.i.i = alloca i8*, align 8
  %0 = load i8*, i8** %moved, align 8, !tbaa !3
  call void @free(i8* noundef %0) #9
  store i8* null, i8** %moved, align 8, !tbaa !3
  %cmp.not = icmp eq i64 %wanted, %room
  br i1 %cmp.not, label %if.end, label %land.lhs.true

land.lhs.true:                                    ; preds = %entry
  %mul = mul i64 %wanted, %item
  %mul1 = mul i64 %mul, %rows
  call void @free(i8* noundef null) #9
  %1 = bitcast i8** %memory.i.i to i8*
  call void @llvm.lifetime.start.p0i8(i64 8, i8* nonnull %1) #8
  %cmp.i.i = icmp ugt i64 %mul1, 2097151
  %cond.i.i = select i1 %cmp.i.i, i64 2097152, i64 128
  %cmp1.i.i = icmp ugt i64 %mul1, 1
  %cond2.i.i = select i1 %cmp1.i.i, i64 %mul1, i64 1
  %call.i.i = call i32 @posix_memalign(i8** noundef nonnull %memory.i.i, i64 noundef %cond.i.i, i64 noundef %cond2.i.i) #9
  %tobool.not.i.i = icmp eq i32 %call.i.i, 0
  br i1 %tobool.not.i.i, label %if.end.i.i, label %tw_aligned.exit.i

if.end.i.i:                                       ; preds = %land.lhs.true
  br i1 %cmp.i.i, label %if.then4.i.i, label %if.end6.i.i

if.then4.i.i:                                     ; preds = %if.end.i.i
  %2 = load i8*, i8** %memory.i.i, align 8, !tbaa !3
  %3 = load i32, i32* @tw_huge_page_advice, align 4, !tbaa !7
  %call5.i.i = call i32 @madvise(i8* noundef %2, i64 noundef %mul1, i32 noundef %3) #9
  br label %if.end6.i.i

if.end6.i.i:                                      ; preds = %if.then4.i.i, %if.end.i.i
  %4 = load i8*, i8** %memory.i.i, align 8, !tbaa !3
  br label %tw_aligned.exit.i

tw_aligned.exit.i:                                ; preds = %if.end6.i.i, %land.lhs.true
  %retval.0.i.i = phi i8* [ %4, %if.end6.i.i ], [ null, %land.lhs.true ]
  call void @llvm.lifetime.end.p0i8(i64 8, i8* nonnull %1) #8
  store i8* %retval.0.i.i, i8** %moved, align 8, !tbaa !3
  %tobool3.not.i.not = icmp eq i8* %retval.0.i.i, null
  br i1 %tobool3.not.i.not, label %return, label %if.end

if.end:                                           ; preds = %tw_aligned.exit.i, %entry
  %5 = load i8*, i8** %moved, align 8, !tbaa !3
  %tobool2.not = icmp eq i8* %5, null
  %past. = select i1 %tobool2.not, i8* %past, i8* %5
  store i8* %past., i8** %cache, align 8, !tbaa !3
  %cmp3109 = icmp sgt i64 %rows, 0
  br i1 %cmp3109, label %for.body.lr.ph, label %return

for.body.lr.ph:                                   ; preds = %if.end
  %tobool4.not = icmp eq i64 %group, 0
  %cmp9 = icmp slt i64 %length, %added
  %sub = sub nsw i64 %length, %added
  %mul45 = mul nsw i64 %added, %item
  br label %for.body

for.body:                                         ; preds = %for.body.lr.ph, %if.end35
  %row.0110 = phi i64 [ 0, %for.body.lr.ph ], [ %inc, %if.end35 ]
  br i1 %tobool4.not, label %cond.end7, label %cond.true5

cond.true5:                                       ; preds = %for.body
  %div = sdiv i64 %row.0110, %group
  %arrayidx = getelementptr inbounds i32, i32* %starts, i64 %div
  %6 = load i32, i32* %arrayidx, align 4, !tbaa !7
  %conv = sext i32 %6 to i64
  br label %cond.end7

cond.end7:                                        ; preds = %for.body, %cond.true5
  %cond8 = phi i64 [ %conv, %cond.true5 ], [ %used, %for.body ]
  br i1 %cmp9, label %return, label %if.end12

if.end12:                                         ; preds = %cond.end7
  %cmp13 = icmp slt i64 %cond8, 0
  %add = add nsw i64 %cond8, %added
  %cmp15 = icmp sgt i64 %add, %length
  %or.cond = select i1 %cmp13, i1 true, i1 %cmp15
  %start.0 = select i1 %or.cond, i64 %sub, i64 %cond8
  %cmp19 = icmp slt i64 %start.0, %used
  %cond24 = select i1 %cmp19, i64 %start.0, i64 %used
  %add25 = add nsw i64 %start.0, %added
  %7 = load i8*, i8** %cache, align 8, !tbaa !3
  %mul26 = mul i64 %row.0110, %item
  %mul27 = mul i64 %mul26, %wanted
  %add.ptr = getelementptr inbounds i8, i8* %7, i64 %mul27
  %8 = load i8*, i8** %moved, align 8, !tbaa !3
  %tobool28.not = icmp eq i8* %8, null
  br i1 %tobool28.not, label %if.end35, label %if.then29

if.then29:                                        ; preds = %if.end12
  %mul30 = mul i64 %row.0110, %item
  %mul31 = mul i64 %mul30, %room
  %add.ptr32 = getelementptr inbounds i8, i8* %past, i64 %mul31
  %mul33 = mul nsw i64 %cond24, %item
  call void @llvm.memmove.p0i8.p0i8.i64(i8* align 1 %add.ptr, i8* align 1 %add.ptr32, i64 %mul33, i1 false) #8
  br label %if.end35

if.end35:                                         ; preds = %if.then29, %if.end12
  %mul36 = mul nsw i64 %cond24, %item
  %add.ptr37 = getelementptr inbounds i8, i8* %add.ptr, i64 %mul36
  %sub38 = sub nsw i64 %start.0, %cond24
  %mul39 = mul nsw i64 %sub38, %item
  call void @llvm.memset.p0i8.i64(i8* align 1 %add.ptr37, i8 0, i64 %mul39, i1 false)
  %mul40 = mul nsw i64 %start.0, %item
  %add.ptr41 = getelementptr inbounds i8, i8* %add.ptr, i64 %mul40
  %mul42 = mul i64 %row.0110, %item
  %mul43 = mul i64 %mul42, %added
  %add.ptr44 = getelementptr inbounds i8, i8* %new, i64 %mul43
  call void @llvm.memmove.p0i8.p0i8.i64(i8* align 1 %add.ptr41, i8* align 1 %add.ptr44, i64 %mul45, i1 false) #8
  %mul47 = mul nsw i64 %add25, %item
  %add.ptr48 = getelementptr inbounds i8, i8* %add.ptr, i64 %mul47
  %sub49 = sub nsw i64 %length, %add25
  %mul50 = mul nsw i64 %sub49, %item
  call void @llvm.memset.p0i8.i64(i8* align 1 %add.ptr48, i8 0, i64 %mul50, i1 false)
  %inc = add nuw nsw i64 %row.0110, 1
  %exitcond.not = icmp eq i64 %inc, %rows
  br i1 %exitcond.not, label %return, label %for.body, !llvm.loop !23

return:                                           ; preds = %cond.end7, %if.end35, %if.end, %tw_aligned.exit.i
  %retval.0 = phi i32 [ -1, %tw_aligned.exit.i ], [ 0, %if.end ], [ 0, %if.end35 ], [ 0, %cond.end7 ]
  ret i32 %retval.0
}

; Function Attrs: argmemonly mustprogress nofree nounwind willreturn writeonly
declare void @llvm.memset.p0i8.i64(i8* nocapture writeonly, i8, i64, i1 immarg) #6

; Function Attrs: nounwind
define i32 @tw_step(%struct.Context* nocapture noundef %context, i64 noundef %next) local_unnamed_addr #0 {
entry:
  %time.i.i = alloca %struct.Timespec, align 8
  %time.i = alloca %struct.Timespec, align 8
  %profile = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 5
  %0 = load i64*, i64** %profile, align 8, !tbaa !24
  %tobool.not = icmp eq i64* %0, null
  br i1 %tobool.not, label %if.end, label %if.then

if.then:                                          ; preds = %entry
  %1 = load i32, i32* @tw_monotonic_clock, align 4, !tbaa !7
  %2 = bitcast %struct.Timespec* %time.i to i8*
  call void @llvm.lifetime.start.p0i8(i64 16, i8* nonnull %2) #8
  %call.i = call i32 @clock_gettime(i32 noundef %1, %struct.Timespec* noundef nonnull %time.i) #9
  %seconds.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i, i64 0, i32 0
  %3 = load i64, i64* %seconds.i, align 8, !tbaa !25
  %mul.i = mul nsw i64 %3, 1000000000
  %nanoseconds.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i, i64 0, i32 1
  %4 = load i64, i64* %nanoseconds.i, align 8, !tbaa !27
  %add.i = add nsw i64 %mul.i, %4
  call void @llvm.lifetime.end.p0i8(i64 16, i8* nonnull %2) #8
  %clock = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 6
  %5 = load i64, i64* %clock, align 8, !tbaa !28
  %sub = sub i64 %add.i, %5
  %6 = load i64*, i64** %profile, align 8, !tbaa !24
  %step = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 4
  %7 = load i64, i64* %step, align 8, !tbaa !29
  %arrayidx = getelementptr inbounds i64, i64* %6, i64 %7
  %8 = load i64, i64* %arrayidx, align 8, !tbaa !21
  %add = add nsw i64 %sub, %8
  store i64 %add, i64* %arrayidx, align 8, !tbaa !21
  store i64 %add.i, i64* %clock, align 8, !tbaa !28
  br label %if.end

if.end:                                           ; preds = %if.then, %entry
  %step3 = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 4
  store i64 %next, i64* %step3, align 8, !tbaa !29
  %poll.i = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 7
  %9 = load i32 ()*, i32 ()** %poll.i, align 8, !tbaa !30
  %tobool.not.i = icmp eq i32 ()* %9, null
  br i1 %tobool.not.i, label %poll_if_due.exit, label %if.end.i

if.end.i:                                         ; preds = %if.end
  %10 = load i32, i32* @tw_coarse_clock, align 4, !tbaa !7
  %11 = bitcast %struct.Timespec* %time.i.i to i8*
  call void @llvm.lifetime.start.p0i8(i64 16, i8* nonnull %11) #8
  %call.i.i = call i32 @clock_gettime(i32 noundef %10, %struct.Timespec* noundef nonnull %time.i.i) #9
  %seconds.i.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i.i, i64 0, i32 0
  %12 = load i64, i64* %seconds.i.i, align 8, !tbaa !25
  %mul.i.i = mul nsw i64 %12, 1000000000
  %nanoseconds.i.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i.i, i64 0, i32 1
  %13 = load i64, i64* %nanoseconds.i.i, align 8, !tbaa !27
  %add.i.i = add nsw i64 %mul.i.i, %13
  call void @llvm.lifetime.end.p0i8(i64 16, i8* nonnull %11) #8
  %poll_at.i = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 8
  %14 = load i64, i64* %poll_at.i, align 8, !tbaa !31
  %cmp.i = icmp slt i64 %add.i.i, %14
  br i1 %cmp.i, label %poll_if_due.exit, label %if.end2.i

if.end2.i:                                        ; preds = %if.end.i
  %add.i19 = add nsw i64 %add.i.i, 200000000
  store i64 %add.i19, i64* %poll_at.i, align 8, !tbaa !31
  %tobool4.not.i = icmp eq i64 %14, 0
  br i1 %tobool4.not.i, label %poll_if_due.exit, label %cond.true.i

cond.true.i:                                      ; preds = %if.end2.i
  %15 = load i32 ()*, i32 ()** %poll.i, align 8, !tbaa !30
  %call6.i = call i32 %15() #9
  br label %poll_if_due.exit

poll_if_due.exit:                                 ; preds = %if.end, %if.end.i, %if.end2.i, %cond.true.i
  %retval.1.i = phi i32 [ 0, %if.end ], [ 0, %if.end.i ], [ %call6.i, %cond.true.i ], [ 0, %if.end2.i ]
  %error5 = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 0
  %16 = load atomic i32, i32* %error5 monotonic, align 8
  %tobool6.not = icmp eq i32 %16, 0
  %cond = select i1 %tobool6.not, i32 %retval.1.i, i32 %16
  ret i32 %cond
}

; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn
define i32 @tw_note(%struct.Context* nocapture noundef readonly %context, i64 noundef %entry1, i64 noundef %size) local_unnamed_addr #7 {
entry:
  %profile = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 5
  %0 = load i64*, i64** %profile, align 8, !tbaa !24
  %tobool.not = icmp eq i64* %0, null
  br i1 %tobool.not, label %if.end, label %land.lhs.true

land.lhs.true:                                    ; preds = %entry
  %arrayidx = getelementptr inbounds i64, i64* %0, i64 %entry1
  %1 = load i64, i64* %arrayidx, align 8, !tbaa !21
  %cmp = icmp slt i64 %1, %size
  br i1 %cmp, label %if.then, label %if.end

if.then:                                          ; preds = %land.lhs.true
  store i64 %size, i64* %arrayidx, align 8, !tbaa !21
  br label %if.end

if.end:                                           ; preds = %if.then, %land.lhs.true, %entry
  ret i32 0
}

declare i32 @clock_gettime(i32 noundef, %struct.Timespec* noundef) local_unnamed_addr #2

attributes #0 = { nounwind "frame-pointer"="none" "min-legal-vector-width"="0" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #1 = { argmemonly mustprogress nofree nosync nounwind willreturn }
attributes #2 = { "frame-pointer"="none" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #3 = { mustprogress nofree norecurse nosync nounwind willreturn writeonly "frame-pointer"="none" "min-legal-vector-width"="0" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #4 = { mustprogress nofree nosync nounwind willreturn "frame-pointer"="none" "min-legal-vector-width"="0" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #5 = { argmemonly mustprogress nofree nounwind willreturn }
attributes #6 = { argmemonly mustprogress nofree nounwind willreturn writeonly }
attributes #7 = { mustprogress nofree norecurse nosync nounwind willreturn "frame-pointer"="none" "min-legal-vector-width"="0" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #8 = { nounwind }
attributes #9 = { nobuiltin nounwind "no-builtins" }
attributes #10 = { nobuiltin "no-builtins" }


!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 7, !"PIC Level", i32 2}
!2 = !{!"Debian clang version 14.0.6"}
!3 = !{!4, !4, i64 0}
!4 = !{!"any pointer", !5, i64 0}
!5 = !{!"omnipotent char", !6, i64 0}
!6 = !{!"Simple C/C++ TBAA"}
!7 = !{!8, !8, i64 0}
!8 = !{!"int", !5, i64 0}
!9 = !{!10, !12, i64 16}
!10 = !{!"Block", !4, i64 0, !11, i64 8, !12, i64 16}
!11 = !{!"long", !5, i64 0}
!12 = !{!"_Bool", !5, i64 0}
!13 = !{i8 0, i8 2}
!14 = !{!10, !11, i64 8}
!15 = distinct !{!15, !16, !17}
!16 = !{!"llvm.loop.mustprogress"}
!17 = !{!"llvm.loop.unroll.disable"}
!18 = !{!10, !4, i64 0}
!19 = !{!20, !4, i64 24}
!20 = !{!"", !5, i64 0, !11, i64 8, !4, i64 16, !4, i64 24, !11, i64 32, !4, i64 40, !11, i64 48, !4, i64 56, !11, i64 64, !4, i64 72, !11, i64 80, !11, i64 88, !5, i64 96}
!21 = !{!11, !11, i64 0}
!22 = distinct !{!22, !16, !17}
!23 = distinct !{!23, !16, !17}
!24 = !{!20, !4, i64 40}
!25 = !{!26, !11, i64 0}
!26 = !{!"", !11, i64 0, !11, i64 8}
!27 = !{!26, !11, i64 8}
!28 = !{!20, !11, i64 48}
!29 = !{!20, !11, i64 32}
!30 = !{!20, !4, i64 56}
!31 = !{!20, !11, i64 64}
