; Written by generate.py from pool.c and its headers, whose SHA-256 is 8ded0635d29995b98328bd60c294d22e9f589f7b6218e9798118292c5836a969

%struct.Pool = type { i8, i64, i64, [104 x i8], %struct.anon, [88 x i8], i64, i64, [112 x i8], [256 x %struct.Seat] }
%struct.anon = type { void (%struct.Context*, i8*, i64, i64, i64)*, %struct.Context*, i8*, i64, i64 }
%struct.Context = type { i32, i64, %struct.Pool*, %struct.Block*, i64, i64*, i64, i32 ()*, i64, i8*, i64, i64, [15 x i64] }
%struct.Block = type opaque
%struct.Seat = type { i64, [120 x i8], %struct.Sleeper, %struct.Pool*, [112 x i8] }
%struct.Sleeper = type { i8, %struct.Opaque, %struct.Opaque }
%struct.Opaque = type { [16 x i64] }
%struct.Timespec = type { i64, i64 }

@tw_monotonic_clock = external local_unnamed_addr constant i32, align 4
@tw_thread_clock = external local_unnamed_addr constant i32, align 4

; Function Attrs: nounwind
define %struct.Pool* @tw_create_pool(i64 noundef %spins) local_unnamed_addr #0 {
entry:
  %call = call i8* @tw_aligned(i64 noundef 131456) #6
  %tobool.not = icmp eq i8* %call, null
  br i1 %tobool.not, label %cleanup, label %if.end

if.end:                                           ; preds = %entry
  %0 = bitcast i8* %call to %struct.Pool*
  call void @llvm.memset.p0i8.i64(i8* noundef nonnull align 128 dereferenceable(131456) %call, i8 0, i64 131456, i1 false)
  %started = getelementptr inbounds i8, i8* %call, i64 8
  %1 = bitcast i8* %started to i64*
  store i64 1, i64* %1, align 8, !tbaa !3
  %spins1 = getelementptr inbounds i8, i8* %call, i64 16
  %2 = bitcast i8* %spins1 to i64*
  store i64 %spins, i64* %2, align 16, !tbaa !10
  %pool1.i = getelementptr inbounds i8, i8* %call, i64 776
  %3 = bitcast i8* %pool1.i to i8**
  store i8* %call, i8** %3, align 8, !tbaa !11
  %mutex.i = getelementptr inbounds i8, i8* %call, i64 520
  %4 = bitcast i8* %mutex.i to %struct.Opaque*
  %call.i = call i32 @pthread_mutex_init(%struct.Opaque* noundef nonnull %4, i8* noundef null) #6
  %condition.i = getelementptr inbounds i8, i8* %call, i64 648
  %5 = bitcast i8* %condition.i to %struct.Opaque*
  %call3.i = call i32 @pthread_cond_init(%struct.Opaque* noundef nonnull %5, i8* noundef null) #6
  br label %cleanup

cleanup:                                          ; preds = %entry, %if.end
  %retval.0 = phi %struct.Pool* [ %0, %if.end ], [ null, %entry ]
  ret %struct.Pool* %retval.0
}

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.start.p0i8(i64 immarg, i8* nocapture) #1

declare i8* @tw_aligned(i64 noundef) local_unnamed_addr #2

; Function Attrs: argmemonly mustprogress nofree nounwind willreturn writeonly
declare void @llvm.memset.p0i8.i64(i8* nocapture writeonly, i8, i64, i1 immarg) #3

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.end.p0i8(i64 immarg, i8* nocapture) #1

; Function Attrs: nounwind
define void @tw_parallel(%struct.Context* noundef %context, void (%struct.Context*, i8*, i64, i64, i64)* noundef %task, i8* noundef %closure, i64 noundef %count) local_unnamed_addr #0 {
entry:
  %time.i.i = alloca %struct.Timespec, align 8
  %handle.i = alloca i8*, align 8
  %pool1 = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 2
  %0 = load %struct.Pool*, %struct.Pool** %pool1, align 8, !tbaa !15
  %threads = getelementptr inbounds %struct.Context, %struct.Context* %context, i64 0, i32 1
  %1 = load i64, i64* %threads, align 8, !tbaa !17
  %cmp = icmp slt i64 %1, %count
  %.count = select i1 %cmp, i64 %1, i64 %count
  %cmp3 = icmp sgt i64 %.count, 1
  %tobool = icmp ne %struct.Pool* %0, null
  %or.cond = select i1 %cmp3, i1 %tobool, i1 false
  br i1 %or.cond, label %lor.lhs.false4, label %if.then

lor.lhs.false4:                                   ; preds = %entry
  %busy = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 0
  %2 = atomicrmw xchg i8* %busy, i8 1 acquire, align 1
  %3 = and i8 %2, 1
  %tobool5.not = icmp eq i8 %3, 0
  br i1 %tobool5.not, label %if.end, label %if.then

if.then:                                          ; preds = %lor.lhs.false4, %entry
  call void %task(%struct.Context* noundef %context, i8* noundef %closure, i64 noundef 0, i64 noundef %count, i64 noundef 0) #6
  br label %cleanup

if.end:                                           ; preds = %lor.lhs.false4
  %4 = bitcast i8** %handle.i to i8*
  call void @llvm.lifetime.start.p0i8(i64 8, i8* nonnull %4) #7
  %started.i = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 1
  %5 = load i64, i64* %started.i, align 8, !tbaa !3
  %cmp19.i = icmp slt i64 %5, %.count
  br i1 %cmp19.i, label %for.body.i, label %recruit.exit

for.body.i:                                       ; preds = %if.end, %for.inc.i
  %6 = phi i64 [ %inc.i, %for.inc.i ], [ %5, %if.end ]
  %arrayidx.i = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 %6
  %pool1.i.i = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 %6, i32 3
  store %struct.Pool* %0, %struct.Pool** %pool1.i.i, align 8, !tbaa !11
  %mutex.i.i = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 %6, i32 2, i32 1
  %call.i.i = call i32 @pthread_mutex_init(%struct.Opaque* noundef nonnull %mutex.i.i, i8* noundef null) #6
  %condition.i.i = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 %6, i32 2, i32 2
  %call3.i.i = call i32 @pthread_cond_init(%struct.Opaque* noundef nonnull %condition.i.i, i8* noundef null) #6
  %7 = bitcast %struct.Seat* %arrayidx.i to i8*
  %call.i = call i32 @pthread_create(i8** noundef nonnull %handle.i, i8* noundef null, i8* (i8*)* noundef nonnull @worker, i8* noundef nonnull %7) #6
  %tobool.not.i = icmp eq i32 %call.i, 0
  br i1 %tobool.not.i, label %for.inc.i, label %recruit.exit

for.inc.i:                                        ; preds = %for.body.i
  %8 = load i64, i64* %started.i, align 8, !tbaa !3
  %inc.i = add nsw i64 %8, 1
  store i64 %inc.i, i64* %started.i, align 8, !tbaa !3
  %cmp.i = icmp slt i64 %inc.i, %.count
  br i1 %cmp.i, label %for.body.i, label %recruit.exit, !llvm.loop !18

recruit.exit:                                     ; preds = %for.body.i, %for.inc.i, %if.end
  call void @llvm.lifetime.end.p0i8(i64 8, i8* nonnull %4) #7
  %9 = load i64, i64* %started.i, align 8, !tbaa !3
  %cmp5.i = icmp slt i64 %9, %.count
  %.wanted.i = select i1 %cmp5.i, i64 %9, i64 %.count
  %mul = shl nsw i64 %.wanted.i, 5
  %div = sdiv i64 %count, %mul
  %cmp10 = icmp sgt i64 %div, 1
  %spec.select = select i1 %cmp10, i64 %div, i64 1
  %.compoundliteral.sroa.0.0..sroa_idx = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 4, i32 0
  store void (%struct.Context*, i8*, i64, i64, i64)* %task, void (%struct.Context*, i8*, i64, i64, i64)** %.compoundliteral.sroa.0.0..sroa_idx, align 128, !tbaa.struct !21
  %.compoundliteral.sroa.2.0..sroa_idx23 = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 4, i32 1
  store %struct.Context* %context, %struct.Context** %.compoundliteral.sroa.2.0..sroa_idx23, align 8, !tbaa.struct !24
  %.compoundliteral.sroa.3.0..sroa_idx24 = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 4, i32 2
  store i8* %closure, i8** %.compoundliteral.sroa.3.0..sroa_idx24, align 16, !tbaa.struct !25
  %.compoundliteral.sroa.4.0..sroa_idx25 = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 4, i32 3
  store i64 %count, i64* %.compoundliteral.sroa.4.0..sroa_idx25, align 8, !tbaa.struct !26
  %.compoundliteral.sroa.5.0..sroa_idx26 = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 4, i32 4
  store i64 %spec.select, i64* %.compoundliteral.sroa.5.0..sroa_idx26, align 32, !tbaa.struct !27
  %unfinished = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 6
  store atomic i64 %count, i64* %unfinished monotonic, align 128
  %10 = load i64, i64* %.compoundliteral.sroa.4.0..sroa_idx25, align 8, !tbaa !28
  %11 = load i64, i64* %.compoundliteral.sroa.5.0..sroa_idx26, align 32, !tbaa !29
  %cmp48.i = icmp sgt i64 %.wanted.i, 0
  br i1 %cmp48.i, label %for.body.lr.ph.i, label %for.cond.cleanup.i

for.body.lr.ph.i:                                 ; preds = %recruit.exit
  %add.i.i = add i64 %.wanted.i, -1
  %sub.i = add i64 %11, -1
  %range.sroa.5.0.insert.shift.i = shl i64 %.wanted.i, 32
  br label %for.body.i55

for.cond.cleanup.i:                               ; preds = %for.body.i55, %recruit.exit
  fence seq_cst
  %cmp1250.i = icmp sgt i64 %.wanted.i, 1
  br i1 %cmp1250.i, label %for.body15.i, label %deal.exit

for.body.i55:                                     ; preds = %for.body.i55, %for.body.lr.ph.i
  %owner.049.i = phi i64 [ 0, %for.body.lr.ph.i ], [ %add.i, %for.body.i55 ]
  %add.i = add nuw nsw i64 %owner.049.i, 1
  %mul.i.i = mul nsw i64 %add.i, %10
  %sub.i.i = add i64 %mul.i.i, %add.i.i
  %div.i.i = sdiv i64 %sub.i.i, %.wanted.i
  %mul.i44.i = mul nsw i64 %owner.049.i, %10
  %sub.i46.i = add i64 %mul.i44.i, %add.i.i
  %div.i47.i = sdiv i64 %sub.i46.i, %.wanted.i
  %add5.i = add i64 %sub.i, %div.i.i
  %sub6.i = sub i64 %add5.i, %div.i47.i
  %div.i = sdiv i64 %sub6.i, %11
  %range9.i = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 %owner.049.i, i32 0
  %range.sroa.4.0.insert.ext.i = shl i64 %div.i, 16
  %range.sroa.4.0.insert.shift.i = and i64 %range.sroa.4.0.insert.ext.i, 4294901760
  %range.sroa.4.0.insert.insert.i = or i64 %range.sroa.4.0.insert.shift.i, %range.sroa.5.0.insert.shift.i
  store atomic i64 %range.sroa.4.0.insert.insert.i, i64* %range9.i release, align 128
  %exitcond.not.i = icmp eq i64 %add.i, %.wanted.i
  br i1 %exitcond.not.i, label %for.cond.cleanup.i, label %for.body.i55, !llvm.loop !30

for.body15.i:                                     ; preds = %for.cond.cleanup.i, %wake.exit.i
  %owner10.051.i = phi i64 [ %inc19.i, %wake.exit.i ], [ 1, %for.cond.cleanup.i ]
  %asleep.i.i = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 %owner10.051.i, i32 2, i32 0
  %atomic-load.i.i = load atomic i8, i8* %asleep.i.i seq_cst, align 1, !tbaa !31
  %12 = and i8 %atomic-load.i.i, 1
  %tobool.not.i.i = icmp eq i8 %12, 0
  br i1 %tobool.not.i.i, label %wake.exit.i, label %lor.lhs.false.i.i

lor.lhs.false.i.i:                                ; preds = %for.body15.i
  %13 = atomicrmw xchg i8* %asleep.i.i, i8 0 seq_cst, align 1
  %14 = and i8 %13, 1
  %tobool3.not.i.i = icmp eq i8 %14, 0
  br i1 %tobool3.not.i.i, label %wake.exit.i, label %if.end.i.i

if.end.i.i:                                       ; preds = %lor.lhs.false.i.i
  %mutex.i.i56 = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 %owner10.051.i, i32 2, i32 1
  %call.i.i57 = call i32 @pthread_mutex_lock(%struct.Opaque* noundef nonnull %mutex.i.i56) #6
  %call5.i.i = call i32 @pthread_mutex_unlock(%struct.Opaque* noundef nonnull %mutex.i.i56) #6
  %condition.i.i58 = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 %owner10.051.i, i32 2, i32 2
  %call6.i.i = call i32 @pthread_cond_signal(%struct.Opaque* noundef nonnull %condition.i.i58) #6
  br label %wake.exit.i

wake.exit.i:                                      ; preds = %if.end.i.i, %lor.lhs.false.i.i, %for.body15.i
  %inc19.i = add nuw nsw i64 %owner10.051.i, 1
  %exitcond53.not.i = icmp eq i64 %inc19.i, %.wanted.i
  br i1 %exitcond53.not.i, label %deal.exit, label %for.body15.i, !llvm.loop !32

deal.exit:                                        ; preds = %wake.exit.i, %for.cond.cleanup.i
  %call18 = call fastcc i64 @work(%struct.Pool* noundef nonnull %0, i64 noundef 0) #8
  %15 = atomicrmw sub i64* %unfinished, i64 %call18 seq_cst, align 8
  %pool.i.i = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 0, i32 3
  %16 = load %struct.Pool*, %struct.Pool** %pool.i.i, align 8, !tbaa !11
  %unfinished.i24.i = getelementptr inbounds %struct.Pool, %struct.Pool* %16, i64 0, i32 6
  %atomic-load.i25.i = load atomic i64, i64* %unfinished.i24.i seq_cst, align 8, !tbaa !33
  %tobool.not.i26.i = icmp eq i64 %atomic-load.i25.i, 0
  br i1 %tobool.not.i26.i, label %await_finish.exit, label %for.body.lr.ph.i62

for.body.lr.ph.i62:                               ; preds = %deal.exit
  %17 = load i32, i32* @tw_monotonic_clock, align 4
  %18 = bitcast %struct.Timespec* %time.i.i to i8*
  %seconds.i.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i.i, i64 0, i32 0
  %nanoseconds.i.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i.i, i64 0, i32 1
  %waiting_since.i = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 7
  %spins.i = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 2
  %mutex.i.i59 = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 0, i32 2, i32 1
  %asleep.i.i60 = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 0, i32 2, i32 0
  %condition.i.i61 = getelementptr inbounds %struct.Pool, %struct.Pool* %0, i64 0, i32 9, i64 0, i32 2, i32 2
  br label %for.body.i64

for.body.i64:                                     ; preds = %for.inc.i72, %for.body.lr.ph.i62
  %spin.027.i = phi i64 [ 0, %for.body.lr.ph.i62 ], [ %inc.i69, %for.inc.i72 ]
  %cmp.i63 = icmp eq i64 %spin.027.i, 2048
  br i1 %cmp.i63, label %if.then.i, label %if.end.i

if.then.i:                                        ; preds = %for.body.i64
  call void @llvm.lifetime.start.p0i8(i64 16, i8* nonnull %18) #7
  %call.i.i65 = call i32 @clock_gettime(i32 noundef %17, %struct.Timespec* noundef nonnull %time.i.i) #6
  %19 = load i64, i64* %seconds.i.i, align 8, !tbaa !34
  %mul.i.i66 = mul nsw i64 %19, 1000000000
  %20 = load i64, i64* %nanoseconds.i.i, align 8, !tbaa !36
  %add.i.i67 = add nsw i64 %mul.i.i66, %20
  call void @llvm.lifetime.end.p0i8(i64 16, i8* nonnull %18) #7
  store atomic i64 %add.i.i67, i64* %waiting_since.i seq_cst, align 8, !tbaa !37
  br label %if.end.i

if.end.i:                                         ; preds = %if.then.i, %for.body.i64
  %21 = load i64, i64* %spins.i, align 16, !tbaa !10
  %add.i68 = add nsw i64 %21, 2048
  %cmp2.i = icmp slt i64 %spin.027.i, %add.i68
  br i1 %cmp2.i, label %if.then3.i, label %if.else.i

if.then3.i:                                       ; preds = %if.end.i
  call void @tw_pause() #6
  br label %for.inc.i72

if.else.i:                                        ; preds = %if.end.i
  %call.i19.i = call i32 @pthread_mutex_lock(%struct.Opaque* noundef nonnull %mutex.i.i59) #6
  store atomic i8 1, i8* %asleep.i.i60 seq_cst, align 1, !tbaa !31
  %22 = load %struct.Pool*, %struct.Pool** %pool.i.i, align 8, !tbaa !11
  %unfinished.i21.i = getelementptr inbounds %struct.Pool, %struct.Pool* %22, i64 0, i32 6
  %atomic-load.i22.i = load atomic i64, i64* %unfinished.i21.i seq_cst, align 8, !tbaa !33
  %tobool.not.i23.i = icmp eq i64 %atomic-load.i22.i, 0
  br i1 %tobool.not.i23.i, label %sleep_unless.exit.i, label %if.then.i.i

if.then.i.i:                                      ; preds = %if.else.i
  %call4.i.i = call i32 @pthread_cond_wait(%struct.Opaque* noundef nonnull %condition.i.i61, %struct.Opaque* noundef nonnull %mutex.i.i59) #6
  br label %sleep_unless.exit.i

sleep_unless.exit.i:                              ; preds = %if.then.i.i, %if.else.i
  store atomic i8 0, i8* %asleep.i.i60 seq_cst, align 1, !tbaa !31
  %call7.i.i = call i32 @pthread_mutex_unlock(%struct.Opaque* noundef nonnull %mutex.i.i59) #6
  br label %for.inc.i72

for.inc.i72:                                      ; preds = %sleep_unless.exit.i, %if.then3.i
  %inc.i69 = add nuw nsw i64 %spin.027.i, 1
  %23 = load %struct.Pool*, %struct.Pool** %pool.i.i, align 8, !tbaa !11
  %unfinished.i.i = getelementptr inbounds %struct.Pool, %struct.Pool* %23, i64 0, i32 6
  %atomic-load.i.i70 = load atomic i64, i64* %unfinished.i.i seq_cst, align 8, !tbaa !33
  %tobool.not.i.i71 = icmp eq i64 %atomic-load.i.i70, 0
  br i1 %tobool.not.i.i71, label %for.end.loopexit.i, label %for.body.i64, !llvm.loop !38

for.end.loopexit.i:                               ; preds = %for.inc.i72
  %phi.cmp.i = icmp ugt i64 %spin.027.i, 2047
  br i1 %phi.cmp.i, label %if.then8.i, label %await_finish.exit

if.then8.i:                                       ; preds = %for.end.loopexit.i
  store atomic i64 0, i64* %waiting_since.i seq_cst, align 8, !tbaa !37
  br label %await_finish.exit

await_finish.exit:                                ; preds = %deal.exit, %for.end.loopexit.i, %if.then8.i
  store atomic i8 0, i8* %busy release, align 128
  br label %cleanup

cleanup:                                          ; preds = %await_finish.exit, %if.then
  ret void
}

; Function Attrs: nounwind
define internal fastcc i64 @work(%struct.Pool* nocapture noundef %pool, i64 noundef %thread) unnamed_addr #0 {
entry:
  %range = getelementptr inbounds %struct.Pool, %struct.Pool* %pool, i64 0, i32 9, i64 %thread, i32 0
  %atomic-load = load atomic i64, i64* %range seq_cst, align 8, !tbaa !39
  %.compoundliteral.sroa.1.0.extract.shift = lshr i64 %atomic-load, 32
  %cmp14.not = icmp ult i64 %atomic-load, 4294967296
  br i1 %cmp14.not, label %for.cond.cleanup, label %for.body.lr.ph

for.body.lr.ph:                                   ; preds = %entry
  %count.i = getelementptr inbounds %struct.Pool, %struct.Pool* %pool, i64 0, i32 4, i32 3
  %chunk.i = getelementptr inbounds %struct.Pool, %struct.Pool* %pool, i64 0, i32 4, i32 4
  %task.i = getelementptr inbounds %struct.Pool, %struct.Pool* %pool, i64 0, i32 4, i32 0
  %context.i = getelementptr inbounds %struct.Pool, %struct.Pool* %pool, i64 0, i32 4, i32 1
  %closure.i = getelementptr inbounds %struct.Pool, %struct.Pool* %pool, i64 0, i32 4, i32 2
  %umax = call i64 @llvm.umax.i64(i64 %.compoundliteral.sroa.1.0.extract.shift, i64 1)
  br label %for.body

for.cond.cleanup:                                 ; preds = %drain.exit, %entry
  %done.0.lcssa = phi i64 [ 0, %entry ], [ %add3, %drain.exit ]
  ret i64 %done.0.lcssa

for.body:                                         ; preds = %for.body.lr.ph, %drain.exit
  %visited.016 = phi i64 [ 0, %for.body.lr.ph ], [ %inc, %drain.exit ]
  %done.015 = phi i64 [ 0, %for.body.lr.ph ], [ %add3, %drain.exit ]
  %add = add nsw i64 %visited.016, %thread
  %rem = srem i64 %add, %.compoundliteral.sroa.1.0.extract.shift
  %range.i = getelementptr inbounds %struct.Pool, %struct.Pool* %pool, i64 0, i32 9, i64 %rem, i32 0
  %atomic-load.i = load atomic i64, i64* %range.i seq_cst, align 8, !tbaa !40
  %seen.sroa.0.0.extract.trunc.i = trunc i64 %atomic-load.i to i16
  %seen.sroa.9.0.extract.shift.i = lshr i64 %atomic-load.i, 16
  %seen.sroa.9.sroa.0.0.extract.trunc.i = trunc i64 %seen.sroa.9.0.extract.shift.i to i16
  %sum.shift.i = lshr i64 %atomic-load.i, 32
  %cmp120.i = icmp ult i16 %seen.sroa.0.0.extract.trunc.i, %seen.sroa.9.sroa.0.0.extract.trunc.i
  %cmp4122.i = icmp sgt i64 %sum.shift.i, %thread
  %0 = and i1 %cmp4122.i, %cmp120.i
  br i1 %0, label %for.body.lr.ph.i, label %drain.exit

for.body.lr.ph.i:                                 ; preds = %for.body
  %seen.sroa.9.sroa.8.0.extract.trunc.i = trunc i64 %sum.shift.i to i32
  %add19.i = add nsw i64 %rem, 1
  br label %for.body.i

for.body.i:                                       ; preds = %cleanup.i, %for.body.lr.ph.i
  %conv3127.i = phi i64 [ %sum.shift.i, %for.body.lr.ph.i ], [ %conv3.i, %cleanup.i ]
  %done.0126.i = phi i64 [ 0, %for.body.lr.ph.i ], [ %done.1.i, %cleanup.i ]
  %seen.sroa.9.sroa.8.0125.i = phi i32 [ %seen.sroa.9.sroa.8.0.extract.trunc.i, %for.body.lr.ph.i ], [ %seen.sroa.9.sroa.8.2.i, %cleanup.i ]
  %seen.sroa.9.sroa.0.0124.i = phi i16 [ %seen.sroa.9.sroa.0.0.extract.trunc.i, %for.body.lr.ph.i ], [ %seen.sroa.9.sroa.0.2.i, %cleanup.i ]
  %seen.sroa.0.0123.i = phi i16 [ %seen.sroa.0.0.extract.trunc.i, %for.body.lr.ph.i ], [ %seen.sroa.0.2.i, %cleanup.i ]
  %seen.sroa.9.sroa.0.0.insert.ext79.i = zext i16 %seen.sroa.9.sroa.0.0124.i to i64
  %inc.i = add i16 %seen.sroa.0.0123.i, 1
  %1 = shl nuw i64 %conv3127.i, 32
  %2 = shl nuw nsw i64 %seen.sroa.9.sroa.0.0.insert.ext79.i, 16
  %rest.sroa.7.0.insert.shift.i = or i64 %2, %1
  %rest.sroa.0.0.insert.ext.i = zext i16 %inc.i to i64
  %rest.sroa.0.0.insert.insert.i = or i64 %rest.sroa.7.0.insert.shift.i, %rest.sroa.0.0.insert.ext.i
  %seen.sroa.0.0.insert.ext.i = zext i16 %seen.sroa.0.0123.i to i64
  %seen.sroa.0.0.insert.insert.i = or i64 %rest.sroa.7.0.insert.shift.i, %seen.sroa.0.0.insert.ext.i
  %3 = cmpxchg weak i64* %range.i, i64 %seen.sroa.0.0.insert.insert.i, i64 %rest.sroa.0.0.insert.insert.i seq_cst seq_cst, align 8
  %4 = extractvalue { i64, i1 } %3, 0
  %5 = extractvalue { i64, i1 } %3, 1
  %seen.sroa.0.0.extract.trunc60.i = trunc i64 %4 to i16
  %seen.sroa.9.0.extract.shift62.i = lshr i64 %4, 16
  %seen.sroa.9.sroa.0.0.extract.trunc77.i = trunc i64 %seen.sroa.9.0.extract.shift62.i to i16
  %sum.shift110.i = lshr i64 %4, 32
  %seen.sroa.9.sroa.8.0.extract.trunc84.i = trunc i64 %sum.shift110.i to i32
  %seen.sroa.0.1.i = select i1 %5, i16 %seen.sroa.0.0123.i, i16 %seen.sroa.0.0.extract.trunc60.i
  %seen.sroa.9.sroa.0.1.i = select i1 %5, i16 %seen.sroa.9.sroa.0.0124.i, i16 %seen.sroa.9.sroa.0.0.extract.trunc77.i
  %seen.sroa.9.sroa.8.1.i = select i1 %5, i32 %seen.sroa.9.sroa.8.0125.i, i32 %seen.sroa.9.sroa.8.0.extract.trunc84.i
  br i1 %5, label %if.end.i, label %cleanup.i, !llvm.loop !41

if.end.i:                                         ; preds = %for.body.i
  %6 = load i64, i64* %count.i, align 8, !tbaa !28
  %conv10.i = zext i32 %seen.sroa.9.sroa.8.1.i to i64
  %mul.i.i = mul nsw i64 %6, %rem
  %add.i.i = add nsw i64 %conv10.i, -1
  %sub.i.i = add i64 %mul.i.i, %add.i.i
  %div.i.i = sdiv i64 %sub.i.i, %conv10.i
  %conv12.i = zext i16 %seen.sroa.0.1.i to i64
  %7 = load i64, i64* %chunk.i, align 32, !tbaa !29
  %mul.i = mul nsw i64 %7, %conv12.i
  %add.i = add nsw i64 %mul.i, %div.i.i
  %add16.i = add nsw i64 %add.i, %7
  %mul.i112.i = mul nsw i64 %6, %add19.i
  %sub.i114.i = add i64 %mul.i112.i, %add.i.i
  %div.i115.i = sdiv i64 %sub.i114.i, %conv10.i
  %cmp23.i = icmp slt i64 %add16.i, %div.i115.i
  %add16.div.i115.i = select i1 %cmp23.i, i64 %add16.i, i64 %div.i115.i
  %8 = load void (%struct.Context*, i8*, i64, i64, i64)*, void (%struct.Context*, i8*, i64, i64, i64)** %task.i, align 128, !tbaa !42
  %9 = load %struct.Context*, %struct.Context** %context.i, align 8, !tbaa !43
  %10 = load i8*, i8** %closure.i, align 16, !tbaa !44
  call void %8(%struct.Context* noundef %9, i8* noundef %10, i64 noundef %add.i, i64 noundef %add16.div.i115.i, i64 noundef %thread) #6
  %sub.i = sub i64 %done.0126.i, %add.i
  %add37.i = add i64 %sub.i, %add16.div.i115.i
  br label %cleanup.i

cleanup.i:                                        ; preds = %if.end.i, %for.body.i
  %seen.sroa.0.2.i = phi i16 [ %inc.i, %if.end.i ], [ %seen.sroa.0.1.i, %for.body.i ]
  %seen.sroa.9.sroa.0.2.i = phi i16 [ %seen.sroa.9.sroa.0.0124.i, %if.end.i ], [ %seen.sroa.9.sroa.0.1.i, %for.body.i ]
  %seen.sroa.9.sroa.8.2.i = phi i32 [ %seen.sroa.9.sroa.8.0125.i, %if.end.i ], [ %seen.sroa.9.sroa.8.1.i, %for.body.i ]
  %done.1.i = phi i64 [ %add37.i, %if.end.i ], [ %done.0126.i, %for.body.i ]
  %cmp.i = icmp ult i16 %seen.sroa.0.2.i, %seen.sroa.9.sroa.0.2.i
  %conv3.i = zext i32 %seen.sroa.9.sroa.8.2.i to i64
  %cmp4.i = icmp sgt i64 %conv3.i, %thread
  %11 = select i1 %cmp.i, i1 %cmp4.i, i1 false
  br i1 %11, label %for.body.i, label %drain.exit

drain.exit:                                       ; preds = %cleanup.i, %for.body
  %done.0.lcssa.i = phi i64 [ 0, %for.body ], [ %done.1.i, %cleanup.i ]
  %add3 = add nsw i64 %done.0.lcssa.i, %done.015
  %inc = add nuw nsw i64 %visited.016, 1
  %exitcond.not = icmp eq i64 %inc, %umax
  br i1 %exitcond.not, label %for.cond.cleanup, label %for.body, !llvm.loop !45
}

declare i32 @pthread_mutex_init(%struct.Opaque* noundef, i8* noundef) local_unnamed_addr #2

declare i32 @pthread_cond_init(%struct.Opaque* noundef, i8* noundef) local_unnamed_addr #2

declare i32 @pthread_create(i8** noundef, i8* noundef, i8* (i8*)* noundef, i8* noundef) local_unnamed_addr #2

; Function Attrs: noreturn nounwind
define internal noalias nonnull i8* @worker(i8* noundef %argument) #4 {
entry:
  %time.i2.i.i = alloca %struct.Timespec, align 8
  %time.i.i.i = alloca %struct.Timespec, align 8
  %.compoundliteral.i = alloca %struct.Timespec, align 8
  %time.i2.i = alloca %struct.Timespec, align 8
  %time.i.i = alloca %struct.Timespec, align 8
  %time.i = alloca %struct.Timespec, align 8
  %pool1 = getelementptr inbounds i8, i8* %argument, i64 392
  %0 = bitcast i8* %pool1 to %struct.Pool**
  %1 = load %struct.Pool*, %struct.Pool** %0, align 8, !tbaa !11
  %range1.i.i = bitcast i8* %argument to i64*
  %pool.i = getelementptr inbounds i8, i8* %argument, i64 392
  %2 = bitcast i8* %pool.i to %struct.Pool**
  %mutex.i.i = getelementptr inbounds i8, i8* %argument, i64 136
  %3 = bitcast i8* %mutex.i.i to %struct.Opaque*
  %4 = getelementptr inbounds i8, i8* %argument, i64 128
  %condition.i.i = getelementptr inbounds i8, i8* %argument, i64 264
  %5 = bitcast i8* %condition.i.i to %struct.Opaque*
  %6 = load i32, i32* @tw_monotonic_clock, align 4
  %7 = bitcast %struct.Timespec* %time.i to i8*
  %seconds.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i, i64 0, i32 0
  %nanoseconds.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i, i64 0, i32 1
  %8 = bitcast %struct.Timespec* %time.i.i to i8*
  %seconds.i.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i.i, i64 0, i32 0
  %nanoseconds.i.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i.i, i64 0, i32 1
  %9 = load i32, i32* @tw_thread_clock, align 4
  %10 = bitcast %struct.Timespec* %time.i2.i to i8*
  %seconds.i4.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i2.i, i64 0, i32 0
  %nanoseconds.i6.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i2.i, i64 0, i32 1
  %arraydecay = getelementptr inbounds %struct.Pool, %struct.Pool* %1, i64 0, i32 9, i64 0
  %sub.ptr.lhs.cast = ptrtoint i8* %argument to i64
  %sub.ptr.rhs.cast = ptrtoint %struct.Seat* %arraydecay to i64
  %sub.ptr.sub = sub i64 %sub.ptr.lhs.cast, %sub.ptr.rhs.cast
  %sub.ptr.div = ashr exact i64 %sub.ptr.sub, 9
  %waiting_since7 = getelementptr inbounds %struct.Pool, %struct.Pool* %1, i64 0, i32 7
  %unfinished = getelementptr inbounds %struct.Pool, %struct.Pool* %1, i64 0, i32 6
  %asleep.i = getelementptr inbounds %struct.Pool, %struct.Pool* %1, i64 0, i32 9, i64 0, i32 2, i32 0
  %mutex.i = getelementptr inbounds %struct.Pool, %struct.Pool* %1, i64 0, i32 9, i64 0, i32 2, i32 1
  %condition.i = getelementptr inbounds %struct.Pool, %struct.Pool* %1, i64 0, i32 9, i64 0, i32 2, i32 2
  %11 = bitcast %struct.Timespec* %.compoundliteral.i to i8*
  %12 = load i32, i32* @tw_monotonic_clock, align 4
  %13 = bitcast %struct.Timespec* %time.i.i.i to i8*
  %seconds.i.i.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i.i.i, i64 0, i32 0
  %nanoseconds.i.i.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i.i.i, i64 0, i32 1
  %14 = load i32, i32* @tw_thread_clock, align 4
  %15 = bitcast %struct.Timespec* %time.i2.i.i to i8*
  %seconds.i4.i.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i2.i.i, i64 0, i32 0
  %nanoseconds.i6.i.i = getelementptr inbounds %struct.Timespec, %struct.Timespec* %time.i2.i.i, i64 0, i32 1
  %seconds.i35 = getelementptr inbounds %struct.Timespec, %struct.Timespec* %.compoundliteral.i, i64 0, i32 0
  %nanoseconds.i36 = getelementptr inbounds %struct.Timespec, %struct.Timespec* %.compoundliteral.i, i64 0, i32 1
  br label %for.cond.outer

for.cond.outer:                                   ; preds = %make_amends.exit, %entry
  %recent.sroa.0.0.ph = phi i64 [ %recent.sroa.0.1, %make_amends.exit ], [ 0, %entry ]
  %recent.sroa.5.0.ph = phi i64 [ %recent.sroa.5.1, %make_amends.exit ], [ 0, %entry ]
  %rest_until.0.ph = phi i64 [ %add49.i, %make_amends.exit ], [ 0, %entry ]
  br label %for.cond

for.cond:                                         ; preds = %for.cond.backedge, %for.cond.outer
  %recent.sroa.0.0 = phi i64 [ %recent.sroa.0.0.ph, %for.cond.outer ], [ %recent.sroa.0.1, %for.cond.backedge ]
  %recent.sroa.5.0 = phi i64 [ %recent.sroa.5.0.ph, %for.cond.outer ], [ %recent.sroa.5.1, %for.cond.backedge ]
  %atomic-load.i16.i = load atomic i64, i64* %range1.i.i seq_cst, align 8, !tbaa !39
  %range.sroa.0.0.extract.trunc.i17.i = trunc i64 %atomic-load.i16.i to i32
  %16 = lshr i32 %range.sroa.0.0.extract.trunc.i17.i, 16
  %conv.i18.i = and i32 %range.sroa.0.0.extract.trunc.i17.i, 65535
  %cmp.i19.i = icmp ult i32 %conv.i18.i, %16
  br i1 %cmp.i19.i, label %await_work.exit, label %for.body.i

for.body.i:                                       ; preds = %for.cond, %for.inc.i
  %spin.021.i = phi i64 [ %inc.i, %for.inc.i ], [ 1, %for.cond ]
  %slept.020.i = phi i8 [ %slept.1.i, %for.inc.i ], [ 0, %for.cond ]
  %17 = load %struct.Pool*, %struct.Pool** %2, align 8, !tbaa !11
  %spins.i = getelementptr inbounds %struct.Pool, %struct.Pool* %17, i64 0, i32 2
  %18 = load i64, i64* %spins.i, align 16, !tbaa !10
  %cmp.i = icmp sgt i64 %spin.021.i, %18
  br i1 %cmp.i, label %if.then.i, label %if.else.i

if.then.i:                                        ; preds = %for.body.i
  %call.i.i = call i32 @pthread_mutex_lock(%struct.Opaque* noundef nonnull %3) #6
  store atomic i8 1, i8* %4 seq_cst, align 1, !tbaa !31
  %atomic-load.i12.i = load atomic i64, i64* %range1.i.i seq_cst, align 8, !tbaa !39
  %range.sroa.0.0.extract.trunc.i13.i = trunc i64 %atomic-load.i12.i to i32
  %19 = lshr i32 %range.sroa.0.0.extract.trunc.i13.i, 16
  %conv.i14.i = and i32 %range.sroa.0.0.extract.trunc.i13.i, 65535
  %cmp.i15.i = icmp ult i32 %conv.i14.i, %19
  br i1 %cmp.i15.i, label %sleep_unless.exit.i, label %if.then.i.i

if.then.i.i:                                      ; preds = %if.then.i
  %call4.i.i = call i32 @pthread_cond_wait(%struct.Opaque* noundef nonnull %5, %struct.Opaque* noundef nonnull %3) #6
  br label %sleep_unless.exit.i

sleep_unless.exit.i:                              ; preds = %if.then.i.i, %if.then.i
  store atomic i8 0, i8* %4 seq_cst, align 1, !tbaa !31
  %call7.i.i = call i32 @pthread_mutex_unlock(%struct.Opaque* noundef nonnull %3) #6
  br label %for.inc.i

if.else.i:                                        ; preds = %for.body.i
  %rem.i = and i64 %spin.021.i, 255
  %tobool.not.i = icmp eq i64 %rem.i, 0
  br i1 %tobool.not.i, label %if.else2.i, label %if.then1.i

if.then1.i:                                       ; preds = %if.else.i
  call void @tw_pause() #6
  br label %for.inc.i

if.else2.i:                                       ; preds = %if.else.i
  %call3.i = call i32 @sched_yield() #6
  br label %for.inc.i

for.inc.i:                                        ; preds = %if.else2.i, %if.then1.i, %sleep_unless.exit.i
  %slept.1.i = phi i8 [ 1, %sleep_unless.exit.i ], [ %slept.020.i, %if.then1.i ], [ %slept.020.i, %if.else2.i ]
  %inc.i = add nuw nsw i64 %spin.021.i, 1
  %atomic-load.i.i = load atomic i64, i64* %range1.i.i seq_cst, align 8, !tbaa !39
  %range.sroa.0.0.extract.trunc.i.i = trunc i64 %atomic-load.i.i to i32
  %20 = lshr i32 %range.sroa.0.0.extract.trunc.i.i, 16
  %conv.i.i = and i32 %range.sroa.0.0.extract.trunc.i.i, 65535
  %cmp.i.i = icmp ult i32 %conv.i.i, %20
  br i1 %cmp.i.i, label %await_work.exit, label %for.body.i, !llvm.loop !46

await_work.exit:                                  ; preds = %for.inc.i, %for.cond
  %slept.0.lcssa.i = phi i8 [ 0, %for.cond ], [ %slept.1.i, %for.inc.i ]
  %21 = and i8 %slept.0.lcssa.i, 1
  %tobool5.i.not = icmp eq i8 %21, 0
  br i1 %tobool5.i.not, label %lor.lhs.false, label %if.then

lor.lhs.false:                                    ; preds = %await_work.exit
  call void @llvm.lifetime.start.p0i8(i64 16, i8* nonnull %7) #7
  %call.i = call i32 @clock_gettime(i32 noundef %6, %struct.Timespec* noundef nonnull %time.i) #6
  %22 = load i64, i64* %seconds.i, align 8, !tbaa !34
  %mul.i = mul nsw i64 %22, 1000000000
  %23 = load i64, i64* %nanoseconds.i, align 8, !tbaa !36
  %add.i = add nsw i64 %mul.i, %23
  call void @llvm.lifetime.end.p0i8(i64 16, i8* nonnull %7) #7
  %add = add nsw i64 %recent.sroa.0.0, 1000000
  %cmp = icmp sgt i64 %add.i, %add
  br i1 %cmp, label %if.then, label %if.end

if.then:                                          ; preds = %lor.lhs.false, %await_work.exit
  call void @llvm.lifetime.start.p0i8(i64 16, i8* nonnull %8) #7
  %call.i.i30 = call i32 @clock_gettime(i32 noundef %6, %struct.Timespec* noundef nonnull %time.i.i) #6
  %24 = load i64, i64* %seconds.i.i, align 8, !tbaa !34
  %mul.i.i = mul nsw i64 %24, 1000000000
  %25 = load i64, i64* %nanoseconds.i.i, align 8, !tbaa !36
  %add.i.i = add nsw i64 %mul.i.i, %25
  call void @llvm.lifetime.end.p0i8(i64 16, i8* nonnull %8) #7
  call void @llvm.lifetime.start.p0i8(i64 16, i8* nonnull %10) #7
  %call.i3.i = call i32 @clock_gettime(i32 noundef %9, %struct.Timespec* noundef nonnull %time.i2.i) #6
  %26 = load i64, i64* %seconds.i4.i, align 8, !tbaa !34
  %mul.i5.i = mul nsw i64 %26, 1000000000
  %27 = load i64, i64* %nanoseconds.i6.i, align 8, !tbaa !36
  %add.i7.i = add nsw i64 %mul.i5.i, %27
  call void @llvm.lifetime.end.p0i8(i64 16, i8* nonnull %10) #7
  br label %if.end

if.end:                                           ; preds = %if.then, %lor.lhs.false
  %recent.sroa.0.1 = phi i64 [ %add.i.i, %if.then ], [ %recent.sroa.0.0, %lor.lhs.false ]
  %recent.sroa.5.1 = phi i64 [ %add.i7.i, %if.then ], [ %recent.sroa.5.0, %lor.lhs.false ]
  %call4 = call fastcc i64 @work(%struct.Pool* noundef %1, i64 noundef %sub.ptr.div) #8
  %tobool.not = icmp eq i64 %call4, 0
  br i1 %tobool.not, label %for.cond.backedge, label %if.end6

if.end6:                                          ; preds = %if.end
  %atomic-load = load atomic i64, i64* %waiting_since7 seq_cst, align 8, !tbaa !37
  %28 = atomicrmw sub i64* %unfinished, i64 %call4 seq_cst, align 8
  %cmp8 = icmp eq i64 %28, %call4
  br i1 %cmp8, label %if.then9, label %if.end12

if.then9:                                         ; preds = %if.end6
  %atomic-load.i = load atomic i8, i8* %asleep.i seq_cst, align 1, !tbaa !31
  %29 = and i8 %atomic-load.i, 1
  %tobool.not.i31 = icmp eq i8 %29, 0
  br i1 %tobool.not.i31, label %if.end12, label %lor.lhs.false.i

lor.lhs.false.i:                                  ; preds = %if.then9
  %30 = atomicrmw xchg i8* %asleep.i, i8 0 seq_cst, align 1
  %31 = and i8 %30, 1
  %tobool3.not.i = icmp eq i8 %31, 0
  br i1 %tobool3.not.i, label %if.end12, label %if.end.i

if.end.i:                                         ; preds = %lor.lhs.false.i
  %call.i32 = call i32 @pthread_mutex_lock(%struct.Opaque* noundef nonnull %mutex.i) #6
  %call5.i = call i32 @pthread_mutex_unlock(%struct.Opaque* noundef nonnull %mutex.i) #6
  %call6.i = call i32 @pthread_cond_signal(%struct.Opaque* noundef nonnull %condition.i) #6
  br label %if.end12

if.end12:                                         ; preds = %if.end.i, %lor.lhs.false.i, %if.then9, %if.end6
  %tobool13.not = icmp eq i64 %atomic-load, 0
  br i1 %tobool13.not, label %for.cond.backedge, label %if.then14

for.cond.backedge:                                ; preds = %if.end12, %if.end
  br label %for.cond, !llvm.loop !47

if.then14:                                        ; preds = %if.end12
  call void @llvm.lifetime.start.p0i8(i64 16, i8* nonnull %11)
  call void @llvm.lifetime.start.p0i8(i64 16, i8* nonnull %13) #7
  %call.i.i.i = call i32 @clock_gettime(i32 noundef %12, %struct.Timespec* noundef nonnull %time.i.i.i) #6
  %32 = load i64, i64* %seconds.i.i.i, align 8, !tbaa !34
  %mul.i.i.i = mul nsw i64 %32, 1000000000
  %33 = load i64, i64* %nanoseconds.i.i.i, align 8, !tbaa !36
  %add.i.i.i = add nsw i64 %mul.i.i.i, %33
  call void @llvm.lifetime.end.p0i8(i64 16, i8* nonnull %13) #7
  call void @llvm.lifetime.start.p0i8(i64 16, i8* nonnull %15) #7
  %call.i3.i.i = call i32 @clock_gettime(i32 noundef %14, %struct.Timespec* noundef nonnull %time.i2.i.i) #6
  %34 = load i64, i64* %seconds.i4.i.i, align 8, !tbaa !34
  %35 = load i64, i64* %nanoseconds.i6.i.i, align 8, !tbaa !36
  call void @llvm.lifetime.end.p0i8(i64 16, i8* nonnull %15) #7
  %mul.i5.i.neg.i = mul i64 %34, -1000000000
  %36 = add i64 %add.i.i.i, %recent.sroa.5.1
  %37 = add i64 %recent.sroa.0.1, %35
  %sub3.neg.i = sub i64 %36, %37
  %sub4.i = add i64 %sub3.neg.i, %mul.i5.i.neg.i
  %sub6.i = sub nsw i64 %add.i.i.i, %atomic-load
  %cmp.i33 = icmp slt i64 %sub4.i, %sub6.i
  %cond.i = select i1 %cmp.i33, i64 %sub4.i, i64 %sub6.i
  %cmp9.i = icmp slt i64 %cond.i, 0
  %phi.bo.i = shl i64 %cond.i, 4
  %spec.select.i = select i1 %cmp9.i, i64 0, i64 %phi.bo.i
  %sub24.i = sub nsw i64 %rest_until.0.ph, %add.i.i.i
  %cmp25.i = icmp sgt i64 %sub24.i, -64000000
  %cond31.i = select i1 %cmp25.i, i64 %sub24.i, i64 -64000000
  %add.i34 = add nsw i64 %spec.select.i, %cond31.i
  %cmp32.i = icmp slt i64 %add.i34, 500000000
  %spec.select81.i = select i1 %cmp32.i, i64 %add.i34, i64 500000000
  %add49.i = add nsw i64 %spec.select81.i, %add.i.i.i
  %cmp50.i = icmp sgt i64 %add.i34, 0
  br i1 %cmp50.i, label %if.then.i37, label %make_amends.exit

if.then.i37:                                      ; preds = %if.then14
  store i64 0, i64* %seconds.i35, align 8, !tbaa !34
  store i64 %spec.select81.i, i64* %nanoseconds.i36, align 8, !tbaa !36
  %call51.i = call i32 @nanosleep(%struct.Timespec* noundef nonnull %.compoundliteral.i, %struct.Timespec* noundef null) #6
  br label %make_amends.exit

make_amends.exit:                                 ; preds = %if.then14, %if.then.i37
  call void @llvm.lifetime.end.p0i8(i64 16, i8* nonnull %11)
  br label %for.cond.outer
}

declare void @tw_pause() local_unnamed_addr #2

declare i32 @sched_yield() local_unnamed_addr #2

declare i32 @pthread_mutex_lock(%struct.Opaque* noundef) local_unnamed_addr #2

declare i32 @pthread_cond_wait(%struct.Opaque* noundef, %struct.Opaque* noundef) local_unnamed_addr #2

declare i32 @pthread_mutex_unlock(%struct.Opaque* noundef) local_unnamed_addr #2

declare i32 @clock_gettime(i32 noundef, %struct.Timespec* noundef) local_unnamed_addr #2

declare i32 @pthread_cond_signal(%struct.Opaque* noundef) local_unnamed_addr #2

declare i32 @nanosleep(%struct.Timespec* noundef, %struct.Timespec* noundef) local_unnamed_addr #2

; Function Attrs: nofree nosync nounwind readnone speculatable willreturn
declare i64 @llvm.umax.i64(i64, i64) #5

attributes #0 = { nounwind "frame-pointer"="none" "min-legal-vector-width"="0" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #1 = { argmemonly mustprogress nofree nosync nounwind willreturn }
attributes #2 = { "frame-pointer"="none" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #3 = { argmemonly mustprogress nofree nounwind willreturn writeonly }
attributes #4 = { noreturn nounwind "frame-pointer"="none" "min-legal-vector-width"="0" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #5 = { nofree nosync nounwind readnone speculatable willreturn }
attributes #6 = { nobuiltin nounwind "no-builtins" }
attributes #7 = { nounwind }
attributes #8 = { nobuiltin "no-builtins" }


!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 7, !"PIC Level", i32 2}
!2 = !{!"Debian clang version 14.0.6"}
!3 = !{!4, !7, i64 8}
!4 = !{!"Pool", !5, i64 0, !7, i64 8, !7, i64 16, !8, i64 128, !5, i64 256, !5, i64 264, !5, i64 384}
!5 = !{!"omnipotent char", !6, i64 0}
!6 = !{!"Simple C/C++ TBAA"}
!7 = !{!"long", !5, i64 0}
!8 = !{!"", !9, i64 0, !9, i64 8, !9, i64 16, !7, i64 24, !7, i64 32}
!9 = !{!"any pointer", !5, i64 0}
!10 = !{!4, !7, i64 16}
!11 = !{!12, !9, i64 392}
!12 = !{!"", !5, i64 0, !13, i64 128, !9, i64 392}
!13 = !{!"", !5, i64 0, !14, i64 8, !14, i64 136}
!14 = !{!"", !5, i64 0}
!15 = !{!16, !9, i64 16}
!16 = !{!"", !5, i64 0, !7, i64 8, !9, i64 16, !9, i64 24, !7, i64 32, !9, i64 40, !7, i64 48, !9, i64 56, !7, i64 64, !9, i64 72, !7, i64 80, !7, i64 88, !5, i64 96}
!17 = !{!16, !7, i64 8}
!18 = distinct !{!18, !19, !20}
!19 = !{!"llvm.loop.mustprogress"}
!20 = !{!"llvm.loop.unroll.disable"}
!21 = !{i64 0, i64 8, !22, i64 8, i64 8, !22, i64 16, i64 8, !22, i64 24, i64 8, !23, i64 32, i64 8, !23}
!22 = !{!9, !9, i64 0}
!23 = !{!7, !7, i64 0}
!24 = !{i64 0, i64 8, !22, i64 8, i64 8, !22, i64 16, i64 8, !23, i64 24, i64 8, !23}
!25 = !{i64 0, i64 8, !22, i64 8, i64 8, !23, i64 16, i64 8, !23}
!26 = !{i64 0, i64 8, !23, i64 8, i64 8, !23}
!27 = !{i64 0, i64 8, !23}
!28 = !{!4, !7, i64 152}
!29 = !{!4, !7, i64 160}
!30 = distinct !{!30, !19, !20}
!31 = !{!13, !5, i64 0}
!32 = distinct !{!32, !19, !20}
!33 = !{!4, !5, i64 256}
!34 = !{!35, !7, i64 0}
!35 = !{!"", !7, i64 0, !7, i64 8}
!36 = !{!35, !7, i64 8}
!37 = !{!4, !5, i64 264}
!38 = distinct !{!38, !19, !20}
!39 = !{!12, !5, i64 0}
!40 = !{!5, !5, i64 0}
!41 = distinct !{!41, !19, !20}
!42 = !{!4, !9, i64 128}
!43 = !{!4, !9, i64 136}
!44 = !{!4, !9, i64 144}
!45 = distinct !{!45, !19, !20}
!46 = distinct !{!46, !19, !20}
!47 = distinct !{!47, !20}
