; Written by generate.py from session.c and its headers, whose SHA-256 is a73481a42fde5a294c7131422ba84b5e13809e9269b06c424042fee747f75e59

%struct.Session = type { i32 (%struct.Session*, i64, i64*)*, %struct.Driver*, %struct.Kernel*, i8*, i8*, i32, i32, i32, i32, i32, i32, i64, %struct.Block*, i64, i64, [1024 x i64] }
%struct.Driver = type { i32 (i64*, i64, i8*)*, i32 (i64, i8*)*, i32 (i64, i8*, i64, i8*)*, i32 (i8*, i64, i64, i8*)*, i32 (i64, i64, i64, i8*)*, i32 (i64, i8, i64, i8*)*, i32 (i8*)*, i32 (i8*, i32, i32, i32, i32, i32, i32, i32, i8*, i8**, i8**)* }
%struct.Kernel = type { i8*, [3 x i32], i32, i32, i32 }
%struct.Block = type { %struct.Block*, i64, i64, i8 }

; Function Attrs: nounwind
define void @tw_hand_over(%struct.Session* nocapture noundef %session, i64 noundef %address) local_unnamed_addr #0 {
entry:
  %blocks.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 12
  br label %while.cond.i

while.cond.i:                                     ; preds = %while.cond.i, %entry
  %link.0.i = phi %struct.Block** [ %blocks.i, %entry ], [ %next.i, %while.cond.i ]
  %0 = load %struct.Block*, %struct.Block** %link.0.i, align 8, !tbaa !3
  %address1.i = getelementptr inbounds %struct.Block, %struct.Block* %0, i64 0, i32 1
  %1 = load i64, i64* %address1.i, align 8, !tbaa !7
  %cmp.not.i = icmp eq i64 %1, %address
  %next.i = getelementptr inbounds %struct.Block, %struct.Block* %0, i64 0, i32 0
  br i1 %cmp.not.i, label %link_to.exit, label %while.cond.i, !llvm.loop !11

link_to.exit:                                     ; preds = %while.cond.i
  %2 = load %struct.Block*, %struct.Block** %next.i, align 8, !tbaa !14
  store %struct.Block* %2, %struct.Block** %link.0.i, align 8, !tbaa !3
  %3 = bitcast %struct.Block* %0 to i8*
  call void @free(i8* noundef %3) #3
  ret void
}

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.start.p0i8(i64 immarg, i8* nocapture) #1

declare void @free(i8* noundef) local_unnamed_addr #2

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.end.p0i8(i64 immarg, i8* nocapture) #1

; Function Attrs: nounwind
define void @tw_close(%struct.Session* nocapture noundef %session) local_unnamed_addr #0 {
entry:
  %keeps_memory = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 6
  store i32 0, i32* %keeps_memory, align 4, !tbaa !15
  %blocks = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 12
  %0 = load %struct.Block*, %struct.Block** %blocks, align 8, !tbaa !18
  %tobool.not6 = icmp eq %struct.Block* %0, null
  br i1 %tobool.not6, label %while.end, label %while.body.lr.ph

while.body.lr.ph:                                 ; preds = %entry
  %driver.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %memory_stream.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 4
  %failure1.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %failed_function.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  br label %while.body

while.body:                                       ; preds = %while.body.lr.ph, %release.exit
  %1 = phi %struct.Block* [ %0, %while.body.lr.ph ], [ %14, %release.exit ]
  %address = getelementptr inbounds %struct.Block, %struct.Block* %1, i64 0, i32 1
  %2 = load i64, i64* %address, align 8, !tbaa !7
  %3 = load i32, i32* %keeps_memory, align 4, !tbaa !15
  %tobool.not.i = icmp eq i32 %3, 0
  br i1 %tobool.not.i, label %while.cond.i.i.i, label %while.cond.i.i

while.cond.i.i:                                   ; preds = %while.body, %while.cond.i.i
  %link.0.i.i = phi %struct.Block** [ %next.i.i, %while.cond.i.i ], [ %blocks, %while.body ]
  %4 = load %struct.Block*, %struct.Block** %link.0.i.i, align 8, !tbaa !3
  %address1.i.i = getelementptr inbounds %struct.Block, %struct.Block* %4, i64 0, i32 1
  %5 = load i64, i64* %address1.i.i, align 8, !tbaa !7
  %cmp.not.i.i = icmp eq i64 %5, %2
  %next.i.i = getelementptr inbounds %struct.Block, %struct.Block* %4, i64 0, i32 0
  br i1 %cmp.not.i.i, label %link_to.exit.i, label %while.cond.i.i, !llvm.loop !11

link_to.exit.i:                                   ; preds = %while.cond.i.i
  %is_spare.i = getelementptr inbounds %struct.Block, %struct.Block* %4, i64 0, i32 3
  store i8 1, i8* %is_spare.i, align 8, !tbaa !19
  br label %release.exit

while.cond.i.i.i:                                 ; preds = %while.body, %while.cond.i.i.i
  %link.0.i.i.i = phi %struct.Block** [ %next.i.i.i, %while.cond.i.i.i ], [ %blocks, %while.body ]
  %6 = load %struct.Block*, %struct.Block** %link.0.i.i.i, align 8, !tbaa !3
  %address1.i.i.i = getelementptr inbounds %struct.Block, %struct.Block* %6, i64 0, i32 1
  %7 = load i64, i64* %address1.i.i.i, align 8, !tbaa !7
  %cmp.not.i.i.i = icmp eq i64 %7, %2
  %next.i.i.i = getelementptr inbounds %struct.Block, %struct.Block* %6, i64 0, i32 0
  br i1 %cmp.not.i.i.i, label %tw_hand_over.exit.i, label %while.cond.i.i.i, !llvm.loop !11

tw_hand_over.exit.i:                              ; preds = %while.cond.i.i.i
  %8 = load %struct.Block*, %struct.Block** %next.i.i.i, align 8, !tbaa !14
  store %struct.Block* %8, %struct.Block** %link.0.i.i.i, align 8, !tbaa !3
  %9 = bitcast %struct.Block* %6 to i8*
  call void @free(i8* noundef %9) #3
  %10 = load %struct.Driver*, %struct.Driver** %driver.i, align 8, !tbaa !20
  %release.i = getelementptr inbounds %struct.Driver, %struct.Driver* %10, i64 0, i32 1
  %11 = load i32 (i64, i8*)*, i32 (i64, i8*)** %release.i, align 8, !tbaa !21
  %12 = load i8*, i8** %memory_stream.i, align 8, !tbaa !23
  %call1.i = call i32 %11(i64 noundef %2, i8* noundef %12) #3
  %tobool.not.i.i = icmp eq i32 %call1.i, 0
  br i1 %tobool.not.i.i, label %release.exit, label %if.end.i.i

if.end.i.i:                                       ; preds = %tw_hand_over.exit.i
  %13 = load i32, i32* %failure1.i.i, align 8, !tbaa !24
  %tobool2.not.i.i = icmp eq i32 %13, 0
  br i1 %tobool2.not.i.i, label %if.then3.i.i, label %release.exit

if.then3.i.i:                                     ; preds = %if.end.i.i
  store i32 1, i32* %failed_function.i.i, align 4, !tbaa !25
  store i32 %call1.i, i32* %failure1.i.i, align 8, !tbaa !24
  br label %release.exit

release.exit:                                     ; preds = %link_to.exit.i, %tw_hand_over.exit.i, %if.end.i.i, %if.then3.i.i
  %14 = load %struct.Block*, %struct.Block** %blocks, align 8, !tbaa !18
  %tobool.not = icmp eq %struct.Block* %14, null
  br i1 %tobool.not, label %while.end, label %while.body, !llvm.loop !26

while.end:                                        ; preds = %release.exit, %entry
  ret void
}

; Function Attrs: nounwind
define i32 @tw_read_flags(%struct.Session* nocapture noundef %session) local_unnamed_addr #0 {
entry:
  %flags = alloca [1024 x i32], align 16
  %0 = bitcast [1024 x i32]* %flags to i8*
  call void @llvm.lifetime.start.p0i8(i64 4096, i8* nonnull %0) #4
  %flag_count = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 14
  %1 = load i64, i64* %flag_count, align 8, !tbaa !27
  %tobool.not = icmp eq i64 %1, 0
  br i1 %tobool.not, label %cleanup29, label %do.body

do.body:                                          ; preds = %entry
  %driver = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %2 = load %struct.Driver*, %struct.Driver** %driver, align 8, !tbaa !20
  %download = getelementptr inbounds %struct.Driver, %struct.Driver* %2, i64 0, i32 3
  %3 = load i32 (i8*, i64, i64, i8*)*, i32 (i8*, i64, i64, i8*)** %download, align 8, !tbaa !28
  %flags1 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 13
  %4 = load i64, i64* %flags1, align 8, !tbaa !29
  %mul = shl i64 %1, 2
  %stream = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 3
  %5 = load i8*, i8** %stream, align 8, !tbaa !30
  %call = call i32 %3(i8* noundef nonnull %0, i64 noundef %4, i64 noundef %mul, i8* noundef %5) #3
  %tobool.not.i = icmp eq i32 %call, 0
  br i1 %tobool.not.i, label %noted.exit, label %if.end.i

if.end.i:                                         ; preds = %do.body
  %failure1.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %6 = load i32, i32* %failure1.i, align 8, !tbaa !24
  %tobool2.not.i = icmp eq i32 %6, 0
  br i1 %tobool2.not.i, label %if.then3.i, label %noted.exit

if.then3.i:                                       ; preds = %if.end.i
  %failed_function.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 3, i32* %failed_function.i, align 4, !tbaa !25
  store i32 %call, i32* %failure1.i, align 8, !tbaa !24
  br label %noted.exit

noted.exit:                                       ; preds = %do.body, %if.end.i, %if.then3.i
  %tobool4.not = phi i1 [ true, %do.body ], [ false, %if.end.i ], [ false, %if.then3.i ]
  %retval.0.i = phi i32 [ 0, %do.body ], [ -2, %if.end.i ], [ -2, %if.then3.i ]
  br i1 %tobool4.not, label %do.body7, label %cleanup29

do.body7:                                         ; preds = %noted.exit
  %7 = load %struct.Driver*, %struct.Driver** %driver, align 8, !tbaa !20
  %wait = getelementptr inbounds %struct.Driver, %struct.Driver* %7, i64 0, i32 6
  %8 = load i32 (i8*)*, i32 (i8*)** %wait, align 8, !tbaa !31
  %9 = load i8*, i8** %stream, align 8, !tbaa !30
  %call11 = call i32 %8(i8* noundef %9) #3
  %tobool.not.i55 = icmp eq i32 %call11, 0
  br i1 %tobool.not.i55, label %noted.exit62, label %if.end.i58

if.end.i58:                                       ; preds = %do.body7
  %failure1.i56 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %10 = load i32, i32* %failure1.i56, align 8, !tbaa !24
  %tobool2.not.i57 = icmp eq i32 %10, 0
  br i1 %tobool2.not.i57, label %if.then3.i60, label %noted.exit62

if.then3.i60:                                     ; preds = %if.end.i58
  %failed_function.i59 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 6, i32* %failed_function.i59, align 4, !tbaa !25
  store i32 %call11, i32* %failure1.i56, align 8, !tbaa !24
  br label %noted.exit62

noted.exit62:                                     ; preds = %do.body7, %if.end.i58, %if.then3.i60
  %tobool13.not = phi i1 [ true, %do.body7 ], [ false, %if.end.i58 ], [ false, %if.then3.i60 ]
  %retval.0.i61 = phi i32 [ 0, %do.body7 ], [ -2, %if.end.i58 ], [ -2, %if.then3.i60 ]
  %call3.call12 = select i1 %tobool13.not, i32 %retval.0.i, i32 %retval.0.i61
  br i1 %tobool13.not, label %for.cond.preheader, label %cleanup29

for.cond.preheader:                               ; preds = %noted.exit62
  %11 = load i64, i64* %flag_count, align 8, !tbaa !27
  %cmp64 = icmp sgt i64 %11, 0
  br i1 %cmp64, label %for.body, label %cleanup29

for.body:                                         ; preds = %for.cond.preheader, %for.inc
  %at.065 = phi i64 [ %inc, %for.inc ], [ 0, %for.cond.preheader ]
  %arrayidx = getelementptr inbounds [1024 x i32], [1024 x i32]* %flags, i64 0, i64 %at.065
  %12 = load i32, i32* %arrayidx, align 4, !tbaa !32
  %tobool22.not = icmp eq i32 %12, 0
  br i1 %tobool22.not, label %for.inc, label %if.end24

if.end24:                                         ; preds = %for.body
  %arrayidx25 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 15, i64 %at.065
  %13 = load i64, i64* %arrayidx25, align 8, !tbaa !33
  %error_step = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 11
  store i64 %13, i64* %error_step, align 8, !tbaa !34
  %error = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 10
  store i32 %12, i32* %error, align 4, !tbaa !35
  br label %cleanup29

for.inc:                                          ; preds = %for.body
  %inc = add nuw nsw i64 %at.065, 1
  %exitcond.not = icmp eq i64 %inc, %11
  br i1 %exitcond.not, label %cleanup29, label %for.body, !llvm.loop !36

cleanup29:                                        ; preds = %for.inc, %for.cond.preheader, %if.end24, %entry, %noted.exit62, %noted.exit
  %retval.3 = phi i32 [ %call3.call12, %noted.exit62 ], [ %retval.0.i, %noted.exit ], [ 0, %entry ], [ %12, %if.end24 ], [ 0, %for.cond.preheader ], [ 0, %for.inc ]
  call void @llvm.lifetime.end.p0i8(i64 4096, i8* nonnull %0) #4
  ret i32 %retval.3
}

; Function Attrs: nounwind
define i32 @tw_answer(%struct.Session* noundef %session, i64 noundef %step, i64* noundef %request) local_unnamed_addr #0 {
entry:
  %address.i.i = alloca i64, align 8
  %address.i = alloca i64, align 8
  %add.ptr = getelementptr inbounds i64, i64* %request, i64 1
  %0 = load i64, i64* %request, align 8, !tbaa !33
  switch i64 %0, label %sw.default [
    i64 0, label %sw.bb
    i64 1, label %sw.bb2
    i64 2, label %do.body
    i64 3, label %sw.bb40
    i64 4, label %sw.bb62
  ]

sw.bb:                                            ; preds = %entry
  %1 = load i64, i64* %add.ptr, align 8, !tbaa !33
  %2 = inttoptr i64 %1 to i64*
  %arrayidx1 = getelementptr inbounds i64, i64* %request, i64 2
  %3 = load i64, i64* %arrayidx1, align 8, !tbaa !33
  %blocks.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 12
  %block.058.i = load %struct.Block*, %struct.Block** %blocks.i, align 8, !tbaa !3
  %tobool.not59.i = icmp eq %struct.Block* %block.058.i, null
  br i1 %tobool.not59.i, label %if.then.i, label %land.rhs.i

land.rhs.i:                                       ; preds = %sw.bb, %while.body.i
  %block.060.i = phi %struct.Block* [ %block.0.i, %while.body.i ], [ %block.058.i, %sw.bb ]
  %is_spare.i = getelementptr inbounds %struct.Block, %struct.Block* %block.060.i, i64 0, i32 3
  %4 = load i8, i8* %is_spare.i, align 8, !tbaa !19, !range !37
  %tobool1.not.i = icmp eq i8 %4, 0
  br i1 %tobool1.not.i, label %while.body.i, label %land.lhs.true.i

land.lhs.true.i:                                  ; preds = %land.rhs.i
  %bytes2.i = getelementptr inbounds %struct.Block, %struct.Block* %block.060.i, i64 0, i32 2
  %5 = load i64, i64* %bytes2.i, align 8, !tbaa !38
  %cmp.not.i = icmp uge i64 %5, %3
  %div.i = lshr i64 %5, 1
  %cmp5.i = icmp ule i64 %div.i, %3
  %or.cond.i = and i1 %cmp.not.i, %cmp5.i
  br i1 %or.cond.i, label %if.end25.i, label %while.body.i

while.body.i:                                     ; preds = %land.lhs.true.i, %land.rhs.i
  %next.i = getelementptr inbounds %struct.Block, %struct.Block* %block.060.i, i64 0, i32 0
  %block.0.i = load %struct.Block*, %struct.Block** %next.i, align 8, !tbaa !3
  %tobool.not.i = icmp eq %struct.Block* %block.0.i, null
  br i1 %tobool.not.i, label %if.then.i, label %land.rhs.i, !llvm.loop !39

if.then.i:                                        ; preds = %while.body.i, %sw.bb
  %6 = bitcast i64* %address.i to i8*
  call void @llvm.lifetime.start.p0i8(i64 8, i8* nonnull %6) #4
  %driver.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %7 = load %struct.Driver*, %struct.Driver** %driver.i, align 8, !tbaa !20
  %allocate.i = getelementptr inbounds %struct.Driver, %struct.Driver* %7, i64 0, i32 0
  %8 = load i32 (i64*, i64, i8*)*, i32 (i64*, i64, i8*)** %allocate.i, align 8, !tbaa !40
  %tobool8.not.i = icmp eq i64 %3, 0
  %cond.i = select i1 %tobool8.not.i, i64 1, i64 %3
  %memory_stream.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 4
  %9 = load i8*, i8** %memory_stream.i, align 8, !tbaa !23
  %call.i = call i32 %8(i64* noundef nonnull %address.i, i64 noundef %cond.i, i8* noundef %9) #3
  %tobool.not.i.i = icmp eq i32 %call.i, 0
  br i1 %tobool.not.i.i, label %noted.exit.i, label %if.end.i.i

if.end.i.i:                                       ; preds = %if.then.i
  %failure1.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %10 = load i32, i32* %failure1.i.i, align 8, !tbaa !24
  %tobool2.not.i.i = icmp eq i32 %10, 0
  br i1 %tobool2.not.i.i, label %if.then3.i.i, label %noted.exit.i

if.then3.i.i:                                     ; preds = %if.end.i.i
  %failed_function.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 0, i32* %failed_function.i.i, align 4, !tbaa !25
  store i32 %call.i, i32* %failure1.i.i, align 8, !tbaa !24
  br label %noted.exit.i

noted.exit.i:                                     ; preds = %if.then3.i.i, %if.end.i.i, %if.then.i
  %tobool10.not.i = phi i1 [ true, %if.then.i ], [ false, %if.end.i.i ], [ false, %if.then3.i.i ]
  %retval.0.i.i = phi i32 [ 0, %if.then.i ], [ -2, %if.end.i.i ], [ -2, %if.then3.i.i ]
  br i1 %tobool10.not.i, label %do.end.i, label %cleanup22.i

do.end.i:                                         ; preds = %noted.exit.i
  %call12.i = call i8* @malloc(i64 noundef 32) #3
  %tobool13.not.i = icmp eq i8* %call12.i, null
  br i1 %tobool13.not.i, label %cleanup22.i, label %if.end15.i

if.end15.i:                                       ; preds = %do.end.i
  %11 = bitcast i8* %call12.i to %struct.Block*
  %12 = load %struct.Block*, %struct.Block** %blocks.i, align 8, !tbaa !18
  %13 = load i64, i64* %address.i, align 8, !tbaa !33
  %.compoundliteral.sroa.0.0..sroa_idx.i = bitcast i8* %call12.i to %struct.Block**
  store %struct.Block* %12, %struct.Block** %.compoundliteral.sroa.0.0..sroa_idx.i, align 8, !tbaa.struct !41
  %.compoundliteral.sroa.2.0..sroa_idx31.i = getelementptr inbounds i8, i8* %call12.i, i64 8
  %14 = bitcast i8* %.compoundliteral.sroa.2.0..sroa_idx31.i to i64*
  store i64 %13, i64* %14, align 8, !tbaa.struct !43
  %.compoundliteral.sroa.3.0..sroa_idx32.i = getelementptr inbounds i8, i8* %call12.i, i64 16
  %15 = bitcast i8* %.compoundliteral.sroa.3.0..sroa_idx32.i to i64*
  store i64 %3, i64* %15, align 8, !tbaa.struct !44
  %16 = getelementptr inbounds i8, i8* %call12.i, i64 24
  store i8 0, i8* %16, align 8, !tbaa.struct !45
  %17 = bitcast %struct.Block** %blocks.i to i8**
  store i8* %call12.i, i8** %17, align 8, !tbaa !18
  br label %cleanup22.i

cleanup22.i:                                      ; preds = %if.end15.i, %do.end.i, %noted.exit.i
  %cond30.i = phi i1 [ false, %noted.exit.i ], [ true, %if.end15.i ], [ false, %do.end.i ]
  %block.1.i = phi %struct.Block* [ null, %noted.exit.i ], [ %11, %if.end15.i ], [ null, %do.end.i ]
  %retval.1.i = phi i32 [ %retval.0.i.i, %noted.exit.i ], [ %retval.0.i.i, %if.end15.i ], [ -1, %do.end.i ]
  call void @llvm.lifetime.end.p0i8(i64 8, i8* nonnull %6) #4
  br i1 %cond30.i, label %if.end25.i, label %cleanup72

if.end25.i:                                       ; preds = %land.lhs.true.i, %cleanup22.i
  %block.2.i = phi %struct.Block* [ %block.1.i, %cleanup22.i ], [ %block.060.i, %land.lhs.true.i ]
  %is_spare26.i = getelementptr inbounds %struct.Block, %struct.Block* %block.2.i, i64 0, i32 3
  store i8 0, i8* %is_spare26.i, align 8, !tbaa !19
  %address27.i = getelementptr inbounds %struct.Block, %struct.Block* %block.2.i, i64 0, i32 1
  %18 = load i64, i64* %address27.i, align 8, !tbaa !7
  store i64 %18, i64* %2, align 8, !tbaa !33
  br label %cleanup72

sw.bb2:                                           ; preds = %entry
  %19 = load i64, i64* %add.ptr, align 8, !tbaa !33
  %keeps_memory.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 6
  %20 = load i32, i32* %keeps_memory.i, align 4, !tbaa !15
  %tobool.not.i123 = icmp eq i32 %20, 0
  %blocks.i.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 12
  br i1 %tobool.not.i123, label %while.cond.i.i.i, label %while.cond.i.i

while.cond.i.i:                                   ; preds = %sw.bb2, %while.cond.i.i
  %link.0.i.i = phi %struct.Block** [ %next.i.i, %while.cond.i.i ], [ %blocks.i.i.i, %sw.bb2 ]
  %21 = load %struct.Block*, %struct.Block** %link.0.i.i, align 8, !tbaa !3
  %address1.i.i = getelementptr inbounds %struct.Block, %struct.Block* %21, i64 0, i32 1
  %22 = load i64, i64* %address1.i.i, align 8, !tbaa !7
  %cmp.not.i.i = icmp eq i64 %22, %19
  %next.i.i = getelementptr inbounds %struct.Block, %struct.Block* %21, i64 0, i32 0
  br i1 %cmp.not.i.i, label %link_to.exit.i, label %while.cond.i.i, !llvm.loop !11

link_to.exit.i:                                   ; preds = %while.cond.i.i
  %is_spare.i125 = getelementptr inbounds %struct.Block, %struct.Block* %21, i64 0, i32 3
  store i8 1, i8* %is_spare.i125, align 8, !tbaa !19
  br label %cleanup72

while.cond.i.i.i:                                 ; preds = %sw.bb2, %while.cond.i.i.i
  %link.0.i.i.i = phi %struct.Block** [ %next.i.i.i, %while.cond.i.i.i ], [ %blocks.i.i.i, %sw.bb2 ]
  %23 = load %struct.Block*, %struct.Block** %link.0.i.i.i, align 8, !tbaa !3
  %address1.i.i.i = getelementptr inbounds %struct.Block, %struct.Block* %23, i64 0, i32 1
  %24 = load i64, i64* %address1.i.i.i, align 8, !tbaa !7
  %cmp.not.i.i.i = icmp eq i64 %24, %19
  %next.i.i.i = getelementptr inbounds %struct.Block, %struct.Block* %23, i64 0, i32 0
  br i1 %cmp.not.i.i.i, label %tw_hand_over.exit.i, label %while.cond.i.i.i, !llvm.loop !11

tw_hand_over.exit.i:                              ; preds = %while.cond.i.i.i
  %25 = load %struct.Block*, %struct.Block** %next.i.i.i, align 8, !tbaa !14
  store %struct.Block* %25, %struct.Block** %link.0.i.i.i, align 8, !tbaa !3
  %26 = bitcast %struct.Block* %23 to i8*
  call void @free(i8* noundef %26) #3
  %driver.i126 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %27 = load %struct.Driver*, %struct.Driver** %driver.i126, align 8, !tbaa !20
  %release.i = getelementptr inbounds %struct.Driver, %struct.Driver* %27, i64 0, i32 1
  %28 = load i32 (i64, i8*)*, i32 (i64, i8*)** %release.i, align 8, !tbaa !21
  %memory_stream.i127 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 4
  %29 = load i8*, i8** %memory_stream.i127, align 8, !tbaa !23
  %call1.i = call i32 %28(i64 noundef %19, i8* noundef %29) #3
  %tobool.not.i.i128 = icmp eq i32 %call1.i, 0
  br i1 %tobool.not.i.i128, label %cleanup72, label %if.end.i.i131

if.end.i.i131:                                    ; preds = %tw_hand_over.exit.i
  %failure1.i.i129 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %30 = load i32, i32* %failure1.i.i129, align 8, !tbaa !24
  %tobool2.not.i.i130 = icmp eq i32 %30, 0
  br i1 %tobool2.not.i.i130, label %if.then3.i.i133, label %cleanup72

if.then3.i.i133:                                  ; preds = %if.end.i.i131
  %failed_function.i.i132 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 1, i32* %failed_function.i.i132, align 4, !tbaa !25
  store i32 %call1.i, i32* %failure1.i.i129, align 8, !tbaa !24
  br label %cleanup72

do.body:                                          ; preds = %entry
  %call6 = call fastcc i32 @settle_flags(%struct.Session* noundef %session) #5
  %tobool.not = icmp eq i32 %call6, 0
  br i1 %tobool.not, label %do.end, label %cleanup72

do.end:                                           ; preds = %do.body
  %arrayidx7 = getelementptr inbounds i64, i64* %request, i64 3
  %31 = load i64, i64* %arrayidx7, align 8, !tbaa !33
  %tobool8.not = icmp eq i64 %31, 0
  br i1 %tobool8.not, label %do.body26, label %do.body10

do.body10:                                        ; preds = %do.end
  %driver = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %32 = load %struct.Driver*, %struct.Driver** %driver, align 8, !tbaa !20
  %download = getelementptr inbounds %struct.Driver, %struct.Driver* %32, i64 0, i32 3
  %33 = load i32 (i8*, i64, i64, i8*)*, i32 (i8*, i64, i64, i8*)** %download, align 8, !tbaa !28
  %34 = load i64, i64* %add.ptr, align 8, !tbaa !33
  %35 = inttoptr i64 %34 to i8*
  %arrayidx13 = getelementptr inbounds i64, i64* %request, i64 2
  %36 = load i64, i64* %arrayidx13, align 8, !tbaa !33
  %stream = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 3
  %37 = load i8*, i8** %stream, align 8, !tbaa !30
  %call15 = call i32 %33(i8* noundef %35, i64 noundef %36, i64 noundef %31, i8* noundef %37) #3
  %tobool.not.i135 = icmp eq i32 %call15, 0
  br i1 %tobool.not.i135, label %noted.exit, label %if.end.i136

if.end.i136:                                      ; preds = %do.body10
  %failure1.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %38 = load i32, i32* %failure1.i, align 8, !tbaa !24
  %tobool2.not.i = icmp eq i32 %38, 0
  br i1 %tobool2.not.i, label %if.then3.i, label %noted.exit

if.then3.i:                                       ; preds = %if.end.i136
  %failed_function.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 3, i32* %failed_function.i, align 4, !tbaa !25
  store i32 %call15, i32* %failure1.i, align 8, !tbaa !24
  br label %noted.exit

noted.exit:                                       ; preds = %do.body10, %if.end.i136, %if.then3.i
  %tobool17.not = phi i1 [ true, %do.body10 ], [ false, %if.end.i136 ], [ false, %if.then3.i ]
  %retval.0.i = phi i32 [ 0, %do.body10 ], [ -2, %if.end.i136 ], [ -2, %if.then3.i ]
  %call6.call16 = select i1 %tobool17.not, i32 %call6, i32 %retval.0.i
  br i1 %tobool17.not, label %do.body26, label %cleanup72

do.body26:                                        ; preds = %do.end, %noted.exit
  %driver28 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %39 = load %struct.Driver*, %struct.Driver** %driver28, align 8, !tbaa !20
  %wait = getelementptr inbounds %struct.Driver, %struct.Driver* %39, i64 0, i32 6
  %40 = load i32 (i8*)*, i32 (i8*)** %wait, align 8, !tbaa !31
  %stream29 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 3
  %41 = load i8*, i8** %stream29, align 8, !tbaa !30
  %call30 = call i32 %40(i8* noundef %41) #3
  %tobool.not.i137 = icmp eq i32 %call30, 0
  br i1 %tobool.not.i137, label %cleanup72, label %if.end.i140

if.end.i140:                                      ; preds = %do.body26
  %failure1.i138 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %42 = load i32, i32* %failure1.i138, align 8, !tbaa !24
  %tobool2.not.i139 = icmp eq i32 %42, 0
  br i1 %tobool2.not.i139, label %if.then3.i142, label %cleanup72

if.then3.i142:                                    ; preds = %if.end.i140
  %failed_function.i141 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 6, i32* %failed_function.i141, align 4, !tbaa !25
  store i32 %call30, i32* %failure1.i138, align 8, !tbaa !24
  br label %cleanup72

sw.bb40:                                          ; preds = %entry
  %has_waited = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 7
  store i32 1, i32* %has_waited, align 8, !tbaa !46
  %arrayidx41 = getelementptr inbounds i64, i64* %request, i64 3
  %43 = load i64, i64* %arrayidx41, align 8, !tbaa !33
  %tobool42.not = icmp eq i64 %43, 0
  br i1 %tobool42.not, label %if.end61, label %do.body44

do.body44:                                        ; preds = %sw.bb40
  %driver46 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %44 = load %struct.Driver*, %struct.Driver** %driver46, align 8, !tbaa !20
  %upload = getelementptr inbounds %struct.Driver, %struct.Driver* %44, i64 0, i32 2
  %45 = load i32 (i64, i8*, i64, i8*)*, i32 (i64, i8*, i64, i8*)** %upload, align 8, !tbaa !47
  %46 = load i64, i64* %add.ptr, align 8, !tbaa !33
  %arrayidx48 = getelementptr inbounds i64, i64* %request, i64 2
  %47 = load i64, i64* %arrayidx48, align 8, !tbaa !33
  %48 = inttoptr i64 %47 to i8*
  %stream50 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 3
  %49 = load i8*, i8** %stream50, align 8, !tbaa !30
  %call51 = call i32 %45(i64 noundef %46, i8* noundef %48, i64 noundef %43, i8* noundef %49) #3
  %tobool.not.i145 = icmp eq i32 %call51, 0
  br i1 %tobool.not.i145, label %noted.exit152, label %if.end.i148

if.end.i148:                                      ; preds = %do.body44
  %failure1.i146 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %50 = load i32, i32* %failure1.i146, align 8, !tbaa !24
  %tobool2.not.i147 = icmp eq i32 %50, 0
  br i1 %tobool2.not.i147, label %if.then3.i150, label %noted.exit152

if.then3.i150:                                    ; preds = %if.end.i148
  %failed_function.i149 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 2, i32* %failed_function.i149, align 4, !tbaa !25
  store i32 %call51, i32* %failure1.i146, align 8, !tbaa !24
  br label %noted.exit152

noted.exit152:                                    ; preds = %do.body44, %if.end.i148, %if.then3.i150
  %tobool53.not = phi i1 [ true, %do.body44 ], [ false, %if.end.i148 ], [ false, %if.then3.i150 ]
  %retval.0.i151 = phi i32 [ 0, %do.body44 ], [ -2, %if.end.i148 ], [ -2, %if.then3.i150 ]
  br i1 %tobool53.not, label %if.end61, label %cleanup72

if.end61:                                         ; preds = %noted.exit152, %sw.bb40
  br label %cleanup72

sw.bb62:                                          ; preds = %entry
  %51 = load i64, i64* %add.ptr, align 8, !tbaa !33
  %52 = inttoptr i64 %51 to i64*
  %arrayidx64 = getelementptr inbounds i64, i64* %request, i64 2
  %53 = load i64, i64* %arrayidx64, align 8, !tbaa !33
  %arrayidx65 = getelementptr inbounds i64, i64* %request, i64 3
  %54 = load i64, i64* %arrayidx65, align 8, !tbaa !33
  %arrayidx66 = getelementptr inbounds i64, i64* %request, i64 4
  %55 = load i64, i64* %arrayidx66, align 8, !tbaa !33
  %arrayidx67 = getelementptr inbounds i64, i64* %request, i64 5
  %56 = load i64, i64* %arrayidx67, align 8, !tbaa !33
  %57 = load i64, i64* %52, align 8, !tbaa !33
  %blocks.i.i153 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 12
  br label %while.cond.i.i158

while.cond.i.i158:                                ; preds = %while.cond.i.i158, %sw.bb62
  %link.0.i.i154 = phi %struct.Block** [ %blocks.i.i153, %sw.bb62 ], [ %next.i.i157, %while.cond.i.i158 ]
  %58 = load %struct.Block*, %struct.Block** %link.0.i.i154, align 8, !tbaa !3
  %address1.i.i155 = getelementptr inbounds %struct.Block, %struct.Block* %58, i64 0, i32 1
  %59 = load i64, i64* %address1.i.i155, align 8, !tbaa !7
  %cmp.not.i.i156 = icmp eq i64 %59, %57
  %next.i.i157 = getelementptr inbounds %struct.Block, %struct.Block* %58, i64 0, i32 0
  br i1 %cmp.not.i.i156, label %link_to.exit.i159, label %while.cond.i.i158, !llvm.loop !11

link_to.exit.i159:                                ; preds = %while.cond.i.i158
  %add.i = add i64 %55, %53
  %bytes.i = getelementptr inbounds %struct.Block, %struct.Block* %58, i64 0, i32 2
  %60 = load i64, i64* %bytes.i, align 8, !tbaa !38
  %cmp.i = icmp ugt i64 %add.i, %60
  br i1 %cmp.i, label %do.body.i, label %if.end29.i

do.body.i:                                        ; preds = %link_to.exit.i159
  %block.058.i.i = load %struct.Block*, %struct.Block** %blocks.i.i153, align 8, !tbaa !3
  %tobool.not59.i.i = icmp eq %struct.Block* %block.058.i.i, null
  br i1 %tobool.not59.i.i, label %if.then.i.i, label %land.rhs.i.i

land.rhs.i.i:                                     ; preds = %do.body.i, %while.body.i.i
  %block.060.i.i = phi %struct.Block* [ %block.0.i.i, %while.body.i.i ], [ %block.058.i.i, %do.body.i ]
  %is_spare.i.i = getelementptr inbounds %struct.Block, %struct.Block* %block.060.i.i, i64 0, i32 3
  %61 = load i8, i8* %is_spare.i.i, align 8, !tbaa !19, !range !37
  %tobool1.not.i.i = icmp eq i8 %61, 0
  br i1 %tobool1.not.i.i, label %while.body.i.i, label %land.lhs.true.i.i

land.lhs.true.i.i:                                ; preds = %land.rhs.i.i
  %bytes2.i.i = getelementptr inbounds %struct.Block, %struct.Block* %block.060.i.i, i64 0, i32 2
  %62 = load i64, i64* %bytes2.i.i, align 8, !tbaa !38
  %cmp.not.i84.i = icmp uge i64 %62, %56
  %div.i.i = lshr i64 %62, 1
  %cmp5.i.i = icmp ule i64 %div.i.i, %56
  %or.cond.i.i = and i1 %cmp.not.i84.i, %cmp5.i.i
  br i1 %or.cond.i.i, label %if.end25.i.i, label %while.body.i.i

while.body.i.i:                                   ; preds = %land.lhs.true.i.i, %land.rhs.i.i
  %next.i85.i = getelementptr inbounds %struct.Block, %struct.Block* %block.060.i.i, i64 0, i32 0
  %block.0.i.i = load %struct.Block*, %struct.Block** %next.i85.i, align 8, !tbaa !3
  %tobool.not.i.i160 = icmp eq %struct.Block* %block.0.i.i, null
  br i1 %tobool.not.i.i160, label %if.then.i.i, label %land.rhs.i.i, !llvm.loop !39

if.then.i.i:                                      ; preds = %while.body.i.i, %do.body.i
  %63 = bitcast i64* %address.i.i to i8*
  call void @llvm.lifetime.start.p0i8(i64 8, i8* nonnull %63) #4
  %driver.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %64 = load %struct.Driver*, %struct.Driver** %driver.i.i, align 8, !tbaa !20
  %allocate.i.i = getelementptr inbounds %struct.Driver, %struct.Driver* %64, i64 0, i32 0
  %65 = load i32 (i64*, i64, i8*)*, i32 (i64*, i64, i8*)** %allocate.i.i, align 8, !tbaa !40
  %tobool8.not.i.i = icmp eq i64 %56, 0
  %cond.i.i = select i1 %tobool8.not.i.i, i64 1, i64 %56
  %memory_stream.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 4
  %66 = load i8*, i8** %memory_stream.i.i, align 8, !tbaa !23
  %call.i.i = call i32 %65(i64* noundef nonnull %address.i.i, i64 noundef %cond.i.i, i8* noundef %66) #3
  %tobool.not.i.i.i = icmp eq i32 %call.i.i, 0
  br i1 %tobool.not.i.i.i, label %noted.exit.i.i, label %if.end.i.i.i

if.end.i.i.i:                                     ; preds = %if.then.i.i
  %failure1.i.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %67 = load i32, i32* %failure1.i.i.i, align 8, !tbaa !24
  %tobool2.not.i.i.i = icmp eq i32 %67, 0
  br i1 %tobool2.not.i.i.i, label %if.then3.i.i.i, label %noted.exit.i.i

if.then3.i.i.i:                                   ; preds = %if.end.i.i.i
  %failed_function.i.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 0, i32* %failed_function.i.i.i, align 4, !tbaa !25
  store i32 %call.i.i, i32* %failure1.i.i.i, align 8, !tbaa !24
  br label %noted.exit.i.i

noted.exit.i.i:                                   ; preds = %if.then3.i.i.i, %if.end.i.i.i, %if.then.i.i
  %tobool10.not.i.i = phi i1 [ true, %if.then.i.i ], [ false, %if.end.i.i.i ], [ false, %if.then3.i.i.i ]
  %retval.0.i.i.i = phi i32 [ 0, %if.then.i.i ], [ -2, %if.end.i.i.i ], [ -2, %if.then3.i.i.i ]
  br i1 %tobool10.not.i.i, label %do.end.i.i, label %cleanup22.i.i

do.end.i.i:                                       ; preds = %noted.exit.i.i
  %call12.i.i = call i8* @malloc(i64 noundef 32) #3
  %tobool13.not.i.i = icmp eq i8* %call12.i.i, null
  br i1 %tobool13.not.i.i, label %cleanup22.i.i, label %if.end15.i.i

if.end15.i.i:                                     ; preds = %do.end.i.i
  %68 = bitcast i8* %call12.i.i to %struct.Block*
  %69 = load %struct.Block*, %struct.Block** %blocks.i.i153, align 8, !tbaa !18
  %70 = load i64, i64* %address.i.i, align 8, !tbaa !33
  %.compoundliteral.sroa.0.0..sroa_idx.i.i = bitcast i8* %call12.i.i to %struct.Block**
  store %struct.Block* %69, %struct.Block** %.compoundliteral.sroa.0.0..sroa_idx.i.i, align 8, !tbaa.struct !41
  %.compoundliteral.sroa.2.0..sroa_idx31.i.i = getelementptr inbounds i8, i8* %call12.i.i, i64 8
  %71 = bitcast i8* %.compoundliteral.sroa.2.0..sroa_idx31.i.i to i64*
  store i64 %70, i64* %71, align 8, !tbaa.struct !43
  %.compoundliteral.sroa.3.0..sroa_idx32.i.i = getelementptr inbounds i8, i8* %call12.i.i, i64 16
  %72 = bitcast i8* %.compoundliteral.sroa.3.0..sroa_idx32.i.i to i64*
  store i64 %56, i64* %72, align 8, !tbaa.struct !44
  %73 = getelementptr inbounds i8, i8* %call12.i.i, i64 24
  store i8 0, i8* %73, align 8, !tbaa.struct !45
  %74 = bitcast %struct.Block** %blocks.i.i153 to i8**
  store i8* %call12.i.i, i8** %74, align 8, !tbaa !18
  br label %cleanup22.i.i

cleanup22.i.i:                                    ; preds = %if.end15.i.i, %do.end.i.i, %noted.exit.i.i
  %cond30.i.i = phi i1 [ false, %noted.exit.i.i ], [ true, %if.end15.i.i ], [ false, %do.end.i.i ]
  %block.1.i.i = phi %struct.Block* [ null, %noted.exit.i.i ], [ %68, %if.end15.i.i ], [ null, %do.end.i.i ]
  %retval.1.i.i = phi i32 [ %retval.0.i.i.i, %noted.exit.i.i ], [ %retval.0.i.i.i, %if.end15.i.i ], [ -1, %do.end.i.i ]
  call void @llvm.lifetime.end.p0i8(i64 8, i8* nonnull %63) #4
  br i1 %cond30.i.i, label %if.end25.i.i, label %acquire.exit.i

if.end25.i.i:                                     ; preds = %land.lhs.true.i.i, %cleanup22.i.i
  %block.2.i.i = phi %struct.Block* [ %block.1.i.i, %cleanup22.i.i ], [ %block.060.i.i, %land.lhs.true.i.i ]
  %is_spare26.i.i = getelementptr inbounds %struct.Block, %struct.Block* %block.2.i.i, i64 0, i32 3
  store i8 0, i8* %is_spare26.i.i, align 8, !tbaa !19
  %address27.i.i = getelementptr inbounds %struct.Block, %struct.Block* %block.2.i.i, i64 0, i32 1
  %75 = load i64, i64* %address27.i.i, align 8, !tbaa !7
  store i64 %75, i64* %52, align 8, !tbaa !33
  br label %acquire.exit.i

acquire.exit.i:                                   ; preds = %if.end25.i.i, %cleanup22.i.i
  %retval.2.i.i = phi i32 [ 0, %if.end25.i.i ], [ %retval.1.i.i, %cleanup22.i.i ]
  %tobool.not.i161 = icmp eq i32 %retval.2.i.i, 0
  br i1 %tobool.not.i161, label %do.end.i162, label %cleanup72

do.end.i162:                                      ; preds = %acquire.exit.i
  %tobool3.not.i = icmp eq i64 %53, 0
  br i1 %tobool3.not.i, label %do.body18.i, label %do.body5.i

do.body5.i:                                       ; preds = %do.end.i162
  %driver.i163 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %76 = load %struct.Driver*, %struct.Driver** %driver.i163, align 8, !tbaa !20
  %copy.i = getelementptr inbounds %struct.Driver, %struct.Driver* %76, i64 0, i32 4
  %77 = load i32 (i64, i64, i64, i8*)*, i32 (i64, i64, i64, i8*)** %copy.i, align 8, !tbaa !48
  %78 = load i64, i64* %52, align 8, !tbaa !33
  %stream.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 3
  %79 = load i8*, i8** %stream.i, align 8, !tbaa !30
  %call7.i = call i32 %77(i64 noundef %78, i64 noundef %57, i64 noundef %53, i8* noundef %79) #3
  %tobool.not.i86.i = icmp eq i32 %call7.i, 0
  br i1 %tobool.not.i86.i, label %noted.exit.i170, label %if.end.i.i166

if.end.i.i166:                                    ; preds = %do.body5.i
  %failure1.i.i164 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %80 = load i32, i32* %failure1.i.i164, align 8, !tbaa !24
  %tobool2.not.i.i165 = icmp eq i32 %80, 0
  br i1 %tobool2.not.i.i165, label %if.then3.i.i168, label %noted.exit.i170

if.then3.i.i168:                                  ; preds = %if.end.i.i166
  %failed_function.i.i167 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 4, i32* %failed_function.i.i167, align 4, !tbaa !25
  store i32 %call7.i, i32* %failure1.i.i164, align 8, !tbaa !24
  br label %noted.exit.i170

noted.exit.i170:                                  ; preds = %if.then3.i.i168, %if.end.i.i166, %do.body5.i
  %tobool9.not.i = phi i1 [ true, %do.body5.i ], [ false, %if.end.i.i166 ], [ false, %if.then3.i.i168 ]
  %retval.0.i.i169 = phi i32 [ 0, %do.body5.i ], [ -2, %if.end.i.i166 ], [ -2, %if.then3.i.i168 ]
  %call1.call8.i = select i1 %tobool9.not.i, i32 %retval.2.i.i, i32 %retval.0.i.i169
  br i1 %tobool9.not.i, label %do.body18.i, label %cleanup72

do.body18.i:                                      ; preds = %noted.exit.i170, %do.end.i162
  %retval.2.i171 = phi i32 [ %call1.call8.i, %noted.exit.i170 ], [ %retval.2.i.i, %do.end.i162 ]
  %keeps_memory.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 6
  %81 = load i32, i32* %keeps_memory.i.i, align 4, !tbaa !15
  %tobool.not.i87.i = icmp eq i32 %81, 0
  br i1 %tobool.not.i87.i, label %while.cond.i.i.i.i, label %while.cond.i.i.i176

while.cond.i.i.i176:                              ; preds = %do.body18.i, %while.cond.i.i.i176
  %link.0.i.i.i172 = phi %struct.Block** [ %next.i.i.i175, %while.cond.i.i.i176 ], [ %blocks.i.i153, %do.body18.i ]
  %82 = load %struct.Block*, %struct.Block** %link.0.i.i.i172, align 8, !tbaa !3
  %address1.i.i.i173 = getelementptr inbounds %struct.Block, %struct.Block* %82, i64 0, i32 1
  %83 = load i64, i64* %address1.i.i.i173, align 8, !tbaa !7
  %cmp.not.i.i.i174 = icmp eq i64 %83, %57
  %next.i.i.i175 = getelementptr inbounds %struct.Block, %struct.Block* %82, i64 0, i32 0
  br i1 %cmp.not.i.i.i174, label %link_to.exit.i.i, label %while.cond.i.i.i176, !llvm.loop !11

link_to.exit.i.i:                                 ; preds = %while.cond.i.i.i176
  %is_spare.i89.i = getelementptr inbounds %struct.Block, %struct.Block* %82, i64 0, i32 3
  store i8 1, i8* %is_spare.i89.i, align 8, !tbaa !19
  br label %release.exit.i

while.cond.i.i.i.i:                               ; preds = %do.body18.i, %while.cond.i.i.i.i
  %link.0.i.i.i.i = phi %struct.Block** [ %next.i.i.i.i, %while.cond.i.i.i.i ], [ %blocks.i.i153, %do.body18.i ]
  %84 = load %struct.Block*, %struct.Block** %link.0.i.i.i.i, align 8, !tbaa !3
  %address1.i.i.i.i = getelementptr inbounds %struct.Block, %struct.Block* %84, i64 0, i32 1
  %85 = load i64, i64* %address1.i.i.i.i, align 8, !tbaa !7
  %cmp.not.i.i.i.i = icmp eq i64 %85, %57
  %next.i.i.i.i = getelementptr inbounds %struct.Block, %struct.Block* %84, i64 0, i32 0
  br i1 %cmp.not.i.i.i.i, label %tw_hand_over.exit.i.i, label %while.cond.i.i.i.i, !llvm.loop !11

tw_hand_over.exit.i.i:                            ; preds = %while.cond.i.i.i.i
  %86 = load %struct.Block*, %struct.Block** %next.i.i.i.i, align 8, !tbaa !14
  store %struct.Block* %86, %struct.Block** %link.0.i.i.i.i, align 8, !tbaa !3
  %87 = bitcast %struct.Block* %84 to i8*
  call void @free(i8* noundef %87) #3
  %driver.i91.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %88 = load %struct.Driver*, %struct.Driver** %driver.i91.i, align 8, !tbaa !20
  %release.i.i = getelementptr inbounds %struct.Driver, %struct.Driver* %88, i64 0, i32 1
  %89 = load i32 (i64, i8*)*, i32 (i64, i8*)** %release.i.i, align 8, !tbaa !21
  %memory_stream.i92.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 4
  %90 = load i8*, i8** %memory_stream.i92.i, align 8, !tbaa !23
  %call1.i.i = call i32 %89(i64 noundef %57, i8* noundef %90) #3
  %tobool.not.i.i93.i = icmp eq i32 %call1.i.i, 0
  br i1 %tobool.not.i.i93.i, label %release.exit.i, label %if.end.i.i96.i

if.end.i.i96.i:                                   ; preds = %tw_hand_over.exit.i.i
  %failure1.i.i94.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %91 = load i32, i32* %failure1.i.i94.i, align 8, !tbaa !24
  %tobool2.not.i.i95.i = icmp eq i32 %91, 0
  br i1 %tobool2.not.i.i95.i, label %if.then3.i.i98.i, label %release.exit.i

if.then3.i.i98.i:                                 ; preds = %if.end.i.i96.i
  %failed_function.i.i97.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 1, i32* %failed_function.i.i97.i, align 4, !tbaa !25
  store i32 %call1.i.i, i32* %failure1.i.i94.i, align 8, !tbaa !24
  br label %release.exit.i

release.exit.i:                                   ; preds = %if.then3.i.i98.i, %if.end.i.i96.i, %tw_hand_over.exit.i.i, %link_to.exit.i.i
  %tobool21.not.i = phi i1 [ true, %link_to.exit.i.i ], [ true, %tw_hand_over.exit.i.i ], [ false, %if.end.i.i96.i ], [ false, %if.then3.i.i98.i ]
  %retval.1.i99.i = phi i32 [ 0, %link_to.exit.i.i ], [ 0, %tw_hand_over.exit.i.i ], [ -2, %if.end.i.i96.i ], [ -2, %if.then3.i.i98.i ]
  %retval.2.call20.i = select i1 %tobool21.not.i, i32 %retval.2.i171, i32 %retval.1.i99.i
  br i1 %tobool21.not.i, label %if.end29.i, label %cleanup72

if.end29.i:                                       ; preds = %release.exit.i, %link_to.exit.i159
  %retval.4.i = phi i32 [ %retval.2.call20.i, %release.exit.i ], [ undef, %link_to.exit.i159 ]
  %tobool30.not.i = icmp eq i64 %55, 0
  br i1 %tobool30.not.i, label %if.end48.i, label %do.body32.i

do.body32.i:                                      ; preds = %if.end29.i
  %driver34.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %92 = load %struct.Driver*, %struct.Driver** %driver34.i, align 8, !tbaa !20
  %copy35.i = getelementptr inbounds %struct.Driver, %struct.Driver* %92, i64 0, i32 4
  %93 = load i32 (i64, i64, i64, i8*)*, i32 (i64, i64, i64, i8*)** %copy35.i, align 8, !tbaa !48
  %94 = load i64, i64* %52, align 8, !tbaa !33
  %add36.i = add i64 %94, %53
  %stream37.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 3
  %95 = load i8*, i8** %stream37.i, align 8, !tbaa !30
  %call38.i = call i32 %93(i64 noundef %add36.i, i64 noundef %54, i64 noundef %55, i8* noundef %95) #3
  %tobool.not.i100.i = icmp eq i32 %call38.i, 0
  br i1 %tobool.not.i100.i, label %noted.exit107.i, label %if.end.i103.i

if.end.i103.i:                                    ; preds = %do.body32.i
  %failure1.i101.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %96 = load i32, i32* %failure1.i101.i, align 8, !tbaa !24
  %tobool2.not.i102.i = icmp eq i32 %96, 0
  br i1 %tobool2.not.i102.i, label %if.then3.i105.i, label %noted.exit107.i

if.then3.i105.i:                                  ; preds = %if.end.i103.i
  %failed_function.i104.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 4, i32* %failed_function.i104.i, align 4, !tbaa !25
  store i32 %call38.i, i32* %failure1.i101.i, align 8, !tbaa !24
  br label %noted.exit107.i

noted.exit107.i:                                  ; preds = %if.then3.i105.i, %if.end.i103.i, %do.body32.i
  %tobool40.not.i = phi i1 [ true, %do.body32.i ], [ false, %if.end.i103.i ], [ false, %if.then3.i105.i ]
  %retval.0.i106.i = phi i32 [ 0, %do.body32.i ], [ -2, %if.end.i103.i ], [ -2, %if.then3.i105.i ]
  %retval.4.call39.i = select i1 %tobool40.not.i, i32 %retval.4.i, i32 %retval.0.i106.i
  br i1 %tobool40.not.i, label %if.end48.i, label %cleanup72

if.end48.i:                                       ; preds = %noted.exit107.i, %if.end29.i
  br label %cleanup72

sw.default:                                       ; preds = %entry
  %kernels = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 2
  %97 = load %struct.Kernel*, %struct.Kernel** %kernels, align 8, !tbaa !49
  %sub = add nsw i64 %0, -5
  %arrayidx69 = getelementptr inbounds %struct.Kernel, %struct.Kernel* %97, i64 %sub
  %add.ptr70 = getelementptr inbounds i64, i64* %request, i64 4
  %call71 = call fastcc i32 @launch(%struct.Session* noundef %session, i64 noundef %step, %struct.Kernel* noundef %arrayidx69, i64* noundef nonnull %add.ptr, i64* noundef nonnull %add.ptr70) #5
  br label %cleanup72

cleanup72:                                        ; preds = %if.then3.i142, %if.end.i140, %do.body26, %if.end48.i, %noted.exit107.i, %release.exit.i, %noted.exit.i170, %acquire.exit.i, %if.then3.i.i133, %if.end.i.i131, %tw_hand_over.exit.i, %link_to.exit.i, %if.end25.i, %cleanup22.i, %noted.exit, %do.body, %noted.exit152, %sw.default, %if.end61
  %retval.5 = phi i32 [ %call71, %sw.default ], [ 0, %if.end61 ], [ %retval.0.i151, %noted.exit152 ], [ %call6.call16, %noted.exit ], [ %call6, %do.body ], [ 0, %if.end25.i ], [ %retval.1.i, %cleanup22.i ], [ 0, %link_to.exit.i ], [ 0, %tw_hand_over.exit.i ], [ -2, %if.then3.i.i133 ], [ -2, %if.end.i.i131 ], [ 0, %if.end48.i ], [ %retval.4.call39.i, %noted.exit107.i ], [ %retval.2.call20.i, %release.exit.i ], [ %call1.call8.i, %noted.exit.i170 ], [ %retval.2.i.i, %acquire.exit.i ], [ 0, %do.body26 ], [ -2, %if.end.i140 ], [ -2, %if.then3.i142 ]
  ret i32 %retval.5
}

; Function Attrs: nounwind
define internal fastcc i32 @settle_flags(%struct.Session* nocapture noundef %session) unnamed_addr #0 {
entry:
  %flags.i = alloca [1024 x i32], align 16
  %has_waited = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 7
  store i32 1, i32* %has_waited, align 8, !tbaa !46
  %0 = bitcast [1024 x i32]* %flags.i to i8*
  call void @llvm.lifetime.start.p0i8(i64 4096, i8* nonnull %0) #4
  %flag_count.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 14
  %1 = load i64, i64* %flag_count.i, align 8, !tbaa !27
  %tobool.not.i = icmp eq i64 %1, 0
  br i1 %tobool.not.i, label %tw_read_flags.exit, label %do.body.i

do.body.i:                                        ; preds = %entry
  %driver.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %2 = load %struct.Driver*, %struct.Driver** %driver.i, align 8, !tbaa !20
  %download.i = getelementptr inbounds %struct.Driver, %struct.Driver* %2, i64 0, i32 3
  %3 = load i32 (i8*, i64, i64, i8*)*, i32 (i8*, i64, i64, i8*)** %download.i, align 8, !tbaa !28
  %flags1.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 13
  %4 = load i64, i64* %flags1.i, align 8, !tbaa !29
  %mul.i = shl i64 %1, 2
  %stream.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 3
  %5 = load i8*, i8** %stream.i, align 8, !tbaa !30
  %call.i = call i32 %3(i8* noundef nonnull %0, i64 noundef %4, i64 noundef %mul.i, i8* noundef %5) #3
  %tobool.not.i.i = icmp eq i32 %call.i, 0
  br i1 %tobool.not.i.i, label %noted.exit.i, label %if.end.i.i

if.end.i.i:                                       ; preds = %do.body.i
  %failure1.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %6 = load i32, i32* %failure1.i.i, align 8, !tbaa !24
  %tobool2.not.i.i = icmp eq i32 %6, 0
  br i1 %tobool2.not.i.i, label %if.then3.i.i, label %noted.exit.i

if.then3.i.i:                                     ; preds = %if.end.i.i
  %failed_function.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 3, i32* %failed_function.i.i, align 4, !tbaa !25
  store i32 %call.i, i32* %failure1.i.i, align 8, !tbaa !24
  br label %noted.exit.i

noted.exit.i:                                     ; preds = %if.then3.i.i, %if.end.i.i, %do.body.i
  %tobool4.not.i = phi i1 [ true, %do.body.i ], [ false, %if.end.i.i ], [ false, %if.then3.i.i ]
  %retval.0.i.i = phi i32 [ 0, %do.body.i ], [ -2, %if.end.i.i ], [ -2, %if.then3.i.i ]
  br i1 %tobool4.not.i, label %do.body7.i, label %tw_read_flags.exit

do.body7.i:                                       ; preds = %noted.exit.i
  %7 = load %struct.Driver*, %struct.Driver** %driver.i, align 8, !tbaa !20
  %wait.i = getelementptr inbounds %struct.Driver, %struct.Driver* %7, i64 0, i32 6
  %8 = load i32 (i8*)*, i32 (i8*)** %wait.i, align 8, !tbaa !31
  %9 = load i8*, i8** %stream.i, align 8, !tbaa !30
  %call11.i = call i32 %8(i8* noundef %9) #3
  %tobool.not.i55.i = icmp eq i32 %call11.i, 0
  br i1 %tobool.not.i55.i, label %noted.exit62.i, label %if.end.i58.i

if.end.i58.i:                                     ; preds = %do.body7.i
  %failure1.i56.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %10 = load i32, i32* %failure1.i56.i, align 8, !tbaa !24
  %tobool2.not.i57.i = icmp eq i32 %10, 0
  br i1 %tobool2.not.i57.i, label %if.then3.i60.i, label %noted.exit62.i

if.then3.i60.i:                                   ; preds = %if.end.i58.i
  %failed_function.i59.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 6, i32* %failed_function.i59.i, align 4, !tbaa !25
  store i32 %call11.i, i32* %failure1.i56.i, align 8, !tbaa !24
  br label %noted.exit62.i

noted.exit62.i:                                   ; preds = %if.then3.i60.i, %if.end.i58.i, %do.body7.i
  %tobool13.not.i = phi i1 [ true, %do.body7.i ], [ false, %if.end.i58.i ], [ false, %if.then3.i60.i ]
  %retval.0.i61.i = phi i32 [ 0, %do.body7.i ], [ -2, %if.end.i58.i ], [ -2, %if.then3.i60.i ]
  %call3.call12.i = select i1 %tobool13.not.i, i32 %retval.0.i.i, i32 %retval.0.i61.i
  br i1 %tobool13.not.i, label %for.cond.preheader.i, label %tw_read_flags.exit

for.cond.preheader.i:                             ; preds = %noted.exit62.i
  %11 = load i64, i64* %flag_count.i, align 8, !tbaa !27
  %cmp64.i = icmp sgt i64 %11, 0
  br i1 %cmp64.i, label %for.body.i, label %tw_read_flags.exit

for.body.i:                                       ; preds = %for.cond.preheader.i, %for.inc.i
  %at.065.i = phi i64 [ %inc.i, %for.inc.i ], [ 0, %for.cond.preheader.i ]
  %arrayidx.i = getelementptr inbounds [1024 x i32], [1024 x i32]* %flags.i, i64 0, i64 %at.065.i
  %12 = load i32, i32* %arrayidx.i, align 4, !tbaa !32
  %tobool22.not.i = icmp eq i32 %12, 0
  br i1 %tobool22.not.i, label %for.inc.i, label %if.end24.i

if.end24.i:                                       ; preds = %for.body.i
  %arrayidx25.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 15, i64 %at.065.i
  %13 = load i64, i64* %arrayidx25.i, align 8, !tbaa !33
  %error_step.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 11
  store i64 %13, i64* %error_step.i, align 8, !tbaa !34
  %error.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 10
  store i32 %12, i32* %error.i, align 4, !tbaa !35
  br label %tw_read_flags.exit

for.inc.i:                                        ; preds = %for.body.i
  %inc.i = add nuw nsw i64 %at.065.i, 1
  %exitcond.not.i = icmp eq i64 %inc.i, %11
  br i1 %exitcond.not.i, label %tw_read_flags.exit, label %for.body.i, !llvm.loop !36

tw_read_flags.exit:                               ; preds = %for.inc.i, %entry, %noted.exit.i, %noted.exit62.i, %for.cond.preheader.i, %if.end24.i
  %retval.3.i = phi i32 [ %call3.call12.i, %noted.exit62.i ], [ %retval.0.i.i, %noted.exit.i ], [ 0, %entry ], [ %12, %if.end24.i ], [ 0, %for.cond.preheader.i ], [ 0, %for.inc.i ]
  call void @llvm.lifetime.end.p0i8(i64 4096, i8* nonnull %0) #4
  %tobool.not = icmp eq i32 %retval.3.i, 0
  br i1 %tobool.not, label %do.end, label %return

do.end:                                           ; preds = %tw_read_flags.exit
  store i64 0, i64* %flag_count.i, align 8, !tbaa !27
  br label %return

return:                                           ; preds = %tw_read_flags.exit, %do.end
  %retval.1 = phi i32 [ %retval.3.i, %tw_read_flags.exit ], [ 0, %do.end ]
  ret i32 %retval.1
}

; Function Attrs: nounwind
define internal fastcc i32 @launch(%struct.Session* noundef %session, i64 noundef %step, %struct.Kernel* nocapture noundef readonly %kernel, i64* nocapture noundef readonly %grid, i64* noundef %words) unnamed_addr #0 {
entry:
  %address.i.i = alloca i64, align 8
  %flag = alloca i64, align 8
  %arguments = getelementptr inbounds %struct.Kernel, %struct.Kernel* %kernel, i64 0, i32 3
  %0 = load i32, i32* %arguments, align 8, !tbaa !50
  %add = add i32 %0, 1
  %1 = zext i32 %add to i64
  %vla = alloca i8*, i64 %1, align 16
  %2 = bitcast i64* %flag to i8*
  call void @llvm.lifetime.start.p0i8(i64 8, i8* nonnull %2) #4
  store i64 0, i64* %flag, align 8, !tbaa !33
  %cmp102.not = icmp eq i32 %0, 0
  br i1 %cmp102.not, label %for.cond.cleanup, label %for.body.preheader

for.body.preheader:                               ; preds = %entry
  %wide.trip.count = zext i32 %0 to i64
  br label %for.body

for.cond.cleanup:                                 ; preds = %for.body, %entry
  %idxprom5 = zext i32 %0 to i64
  %arrayidx6 = getelementptr inbounds i8*, i8** %vla, i64 %idxprom5
  %3 = bitcast i8** %arrayidx6 to i64**
  store i64* %flag, i64** %3, align 8, !tbaa !3
  %may_fail = getelementptr inbounds %struct.Kernel, %struct.Kernel* %kernel, i64 0, i32 4
  %4 = load i32, i32* %may_fail, align 4, !tbaa !52
  %tobool.not = icmp eq i32 %4, 0
  br i1 %tobool.not, label %if.end9, label %do.body

for.body:                                         ; preds = %for.body.preheader, %for.body
  %indvars.iv = phi i64 [ 0, %for.body.preheader ], [ %indvars.iv.next, %for.body ]
  %arrayidx = getelementptr inbounds i64, i64* %words, i64 %indvars.iv
  %arrayidx3 = getelementptr inbounds i8*, i8** %vla, i64 %indvars.iv
  %5 = bitcast i8** %arrayidx3 to i64**
  store i64* %arrayidx, i64** %5, align 8, !tbaa !3
  %indvars.iv.next = add nuw nsw i64 %indvars.iv, 1
  %exitcond.not = icmp eq i64 %indvars.iv.next, %wide.trip.count
  br i1 %exitcond.not, label %for.cond.cleanup, label %for.body, !llvm.loop !53

do.body:                                          ; preds = %for.cond.cleanup
  %flag_count.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 14
  %6 = load i64, i64* %flag_count.i, align 8, !tbaa !27
  %cmp.i = icmp eq i64 %6, 1024
  br i1 %cmp.i, label %do.body.i, label %if.end2.i

do.body.i:                                        ; preds = %do.body
  %call.i = call fastcc i32 @settle_flags(%struct.Session* noundef %session) #3
  %tobool.not.i = icmp eq i32 %call.i, 0
  br i1 %tobool.not.i, label %if.end2.i, label %next_flag.exit

if.end2.i:                                        ; preds = %do.body.i, %do.body
  %retval.1.i = phi i32 [ %call.i, %do.body.i ], [ undef, %do.body ]
  %flags.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 13
  %7 = load i64, i64* %flags.i, align 8, !tbaa !29
  %tobool3.not.i = icmp eq i64 %7, 0
  br i1 %tobool3.not.i, label %do.body5.i, label %if.end16.i

do.body5.i:                                       ; preds = %if.end2.i
  %blocks.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 12
  %block.058.i.i = load %struct.Block*, %struct.Block** %blocks.i.i, align 8, !tbaa !3
  %tobool.not59.i.i = icmp eq %struct.Block* %block.058.i.i, null
  br i1 %tobool.not59.i.i, label %if.then.i.i, label %land.rhs.i.i

land.rhs.i.i:                                     ; preds = %do.body5.i, %while.body.i.i
  %block.060.i.i = phi %struct.Block* [ %block.0.i.i, %while.body.i.i ], [ %block.058.i.i, %do.body5.i ]
  %is_spare.i.i = getelementptr inbounds %struct.Block, %struct.Block* %block.060.i.i, i64 0, i32 3
  %8 = load i8, i8* %is_spare.i.i, align 8, !tbaa !19, !range !37
  %tobool1.not.i.i = icmp eq i8 %8, 0
  br i1 %tobool1.not.i.i, label %while.body.i.i, label %land.lhs.true.i.i

land.lhs.true.i.i:                                ; preds = %land.rhs.i.i
  %bytes2.i.i = getelementptr inbounds %struct.Block, %struct.Block* %block.060.i.i, i64 0, i32 2
  %9 = load i64, i64* %bytes2.i.i, align 8, !tbaa !38
  %10 = add i64 %9, -4096
  %11 = icmp ult i64 %10, 4098
  br i1 %11, label %if.end25.i.i, label %while.body.i.i

while.body.i.i:                                   ; preds = %land.lhs.true.i.i, %land.rhs.i.i
  %next.i.i = getelementptr inbounds %struct.Block, %struct.Block* %block.060.i.i, i64 0, i32 0
  %block.0.i.i = load %struct.Block*, %struct.Block** %next.i.i, align 8, !tbaa !3
  %tobool.not.i.i = icmp eq %struct.Block* %block.0.i.i, null
  br i1 %tobool.not.i.i, label %if.then.i.i, label %land.rhs.i.i, !llvm.loop !39

if.then.i.i:                                      ; preds = %while.body.i.i, %do.body5.i
  %12 = bitcast i64* %address.i.i to i8*
  call void @llvm.lifetime.start.p0i8(i64 8, i8* nonnull %12) #4
  %driver.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %13 = load %struct.Driver*, %struct.Driver** %driver.i.i, align 8, !tbaa !20
  %allocate.i.i = getelementptr inbounds %struct.Driver, %struct.Driver* %13, i64 0, i32 0
  %14 = load i32 (i64*, i64, i8*)*, i32 (i64*, i64, i8*)** %allocate.i.i, align 8, !tbaa !40
  %memory_stream.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 4
  %15 = load i8*, i8** %memory_stream.i.i, align 8, !tbaa !23
  %call.i.i = call i32 %14(i64* noundef nonnull %address.i.i, i64 noundef 4096, i8* noundef %15) #3
  %tobool.not.i.i.i = icmp eq i32 %call.i.i, 0
  br i1 %tobool.not.i.i.i, label %noted.exit.i.i, label %if.end.i.i.i

if.end.i.i.i:                                     ; preds = %if.then.i.i
  %failure1.i.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %16 = load i32, i32* %failure1.i.i.i, align 8, !tbaa !24
  %tobool2.not.i.i.i = icmp eq i32 %16, 0
  br i1 %tobool2.not.i.i.i, label %if.then3.i.i.i, label %noted.exit.i.i

if.then3.i.i.i:                                   ; preds = %if.end.i.i.i
  %failed_function.i.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 0, i32* %failed_function.i.i.i, align 4, !tbaa !25
  store i32 %call.i.i, i32* %failure1.i.i.i, align 8, !tbaa !24
  br label %noted.exit.i.i

noted.exit.i.i:                                   ; preds = %if.then3.i.i.i, %if.end.i.i.i, %if.then.i.i
  %tobool10.not.i.i = phi i1 [ true, %if.then.i.i ], [ false, %if.end.i.i.i ], [ false, %if.then3.i.i.i ]
  %retval.0.i.i.i = phi i32 [ 0, %if.then.i.i ], [ -2, %if.end.i.i.i ], [ -2, %if.then3.i.i.i ]
  br i1 %tobool10.not.i.i, label %do.end.i.i, label %cleanup22.i.i

do.end.i.i:                                       ; preds = %noted.exit.i.i
  %call12.i.i = call i8* @malloc(i64 noundef 32) #3
  %tobool13.not.i.i = icmp eq i8* %call12.i.i, null
  br i1 %tobool13.not.i.i, label %cleanup22.i.i, label %if.end15.i.i

if.end15.i.i:                                     ; preds = %do.end.i.i
  %17 = bitcast i8* %call12.i.i to %struct.Block*
  %18 = load %struct.Block*, %struct.Block** %blocks.i.i, align 8, !tbaa !18
  %19 = load i64, i64* %address.i.i, align 8, !tbaa !33
  %.compoundliteral.sroa.0.0..sroa_idx.i.i = bitcast i8* %call12.i.i to %struct.Block**
  store %struct.Block* %18, %struct.Block** %.compoundliteral.sroa.0.0..sroa_idx.i.i, align 8, !tbaa.struct !41
  %.compoundliteral.sroa.2.0..sroa_idx31.i.i = getelementptr inbounds i8, i8* %call12.i.i, i64 8
  %20 = bitcast i8* %.compoundliteral.sroa.2.0..sroa_idx31.i.i to i64*
  store i64 %19, i64* %20, align 8, !tbaa.struct !43
  %.compoundliteral.sroa.3.0..sroa_idx32.i.i = getelementptr inbounds i8, i8* %call12.i.i, i64 16
  %21 = bitcast i8* %.compoundliteral.sroa.3.0..sroa_idx32.i.i to i64*
  store i64 4096, i64* %21, align 8, !tbaa.struct !44
  %22 = getelementptr inbounds i8, i8* %call12.i.i, i64 24
  store i8 0, i8* %22, align 8, !tbaa.struct !45
  %23 = bitcast %struct.Block** %blocks.i.i to i8**
  store i8* %call12.i.i, i8** %23, align 8, !tbaa !18
  br label %cleanup22.i.i

cleanup22.i.i:                                    ; preds = %if.end15.i.i, %do.end.i.i, %noted.exit.i.i
  %cond30.i.i = phi i1 [ false, %noted.exit.i.i ], [ true, %if.end15.i.i ], [ false, %do.end.i.i ]
  %block.1.i.i = phi %struct.Block* [ null, %noted.exit.i.i ], [ %17, %if.end15.i.i ], [ null, %do.end.i.i ]
  %retval.1.i.i = phi i32 [ %retval.0.i.i.i, %noted.exit.i.i ], [ %retval.0.i.i.i, %if.end15.i.i ], [ -1, %do.end.i.i ]
  call void @llvm.lifetime.end.p0i8(i64 8, i8* nonnull %12) #4
  br i1 %cond30.i.i, label %if.end25.i.i, label %acquire.exit.i

if.end25.i.i:                                     ; preds = %land.lhs.true.i.i, %cleanup22.i.i
  %block.2.i.i = phi %struct.Block* [ %block.1.i.i, %cleanup22.i.i ], [ %block.060.i.i, %land.lhs.true.i.i ]
  %is_spare26.i.i = getelementptr inbounds %struct.Block, %struct.Block* %block.2.i.i, i64 0, i32 3
  store i8 0, i8* %is_spare26.i.i, align 8, !tbaa !19
  %address27.i.i = getelementptr inbounds %struct.Block, %struct.Block* %block.2.i.i, i64 0, i32 1
  %24 = load i64, i64* %address27.i.i, align 8, !tbaa !7
  store i64 %24, i64* %flags.i, align 8, !tbaa !33
  br label %acquire.exit.i

acquire.exit.i:                                   ; preds = %if.end25.i.i, %cleanup22.i.i
  %retval.2.i.i = phi i32 [ 0, %if.end25.i.i ], [ %retval.1.i.i, %cleanup22.i.i ]
  %tobool9.not.i = icmp eq i32 %retval.2.i.i, 0
  %retval.1.call8.i = select i1 %tobool9.not.i, i32 %retval.1.i, i32 %retval.2.i.i
  br i1 %tobool9.not.i, label %if.end16.i, label %next_flag.exit

if.end16.i:                                       ; preds = %acquire.exit.i, %if.end2.i
  %retval.3.i = phi i32 [ %retval.1.i, %if.end2.i ], [ %retval.1.call8.i, %acquire.exit.i ]
  %25 = load i64, i64* %flag_count.i, align 8, !tbaa !27
  %tobool18.not.i = icmp eq i64 %25, 0
  br i1 %tobool18.not.i, label %do.body20.i, label %if.end32.i

do.body20.i:                                      ; preds = %if.end16.i
  %driver.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %26 = load %struct.Driver*, %struct.Driver** %driver.i, align 8, !tbaa !20
  %fill.i = getelementptr inbounds %struct.Driver, %struct.Driver* %26, i64 0, i32 5
  %27 = load i32 (i64, i8, i64, i8*)*, i32 (i64, i8, i64, i8*)** %fill.i, align 8, !tbaa !54
  %28 = load i64, i64* %flags.i, align 8, !tbaa !29
  %stream.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 3
  %29 = load i8*, i8** %stream.i, align 8, !tbaa !30
  %call23.i = call i32 %27(i64 noundef %28, i8 noundef zeroext 0, i64 noundef 4096, i8* noundef %29) #3
  %tobool.not.i59.i = icmp eq i32 %call23.i, 0
  br i1 %tobool.not.i59.i, label %noted.exit.i, label %if.end.i.i

if.end.i.i:                                       ; preds = %do.body20.i
  %failure1.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %30 = load i32, i32* %failure1.i.i, align 8, !tbaa !24
  %tobool2.not.i.i = icmp eq i32 %30, 0
  br i1 %tobool2.not.i.i, label %if.then3.i.i, label %noted.exit.i

if.then3.i.i:                                     ; preds = %if.end.i.i
  %failed_function.i.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 5, i32* %failed_function.i.i, align 4, !tbaa !25
  store i32 %call23.i, i32* %failure1.i.i, align 8, !tbaa !24
  br label %noted.exit.i

noted.exit.i:                                     ; preds = %if.then3.i.i, %if.end.i.i, %do.body20.i
  %tobool25.not.i = phi i1 [ true, %do.body20.i ], [ false, %if.end.i.i ], [ false, %if.then3.i.i ]
  %retval.0.i.i = phi i32 [ 0, %do.body20.i ], [ -2, %if.end.i.i ], [ -2, %if.then3.i.i ]
  %retval.3.call24.i = select i1 %tobool25.not.i, i32 %retval.3.i, i32 %retval.0.i.i
  br i1 %tobool25.not.i, label %if.end32.i, label %next_flag.exit

if.end32.i:                                       ; preds = %noted.exit.i, %if.end16.i
  %31 = load i64, i64* %flags.i, align 8, !tbaa !29
  %32 = load i64, i64* %flag_count.i, align 8, !tbaa !27
  %mul.i = shl i64 %32, 2
  %add.i = add i64 %mul.i, %31
  store i64 %add.i, i64* %flag, align 8, !tbaa !33
  %inc.i = add nsw i64 %32, 1
  store i64 %inc.i, i64* %flag_count.i, align 8, !tbaa !27
  %arrayidx.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 15, i64 %32
  store i64 %step, i64* %arrayidx.i, align 8, !tbaa !33
  br label %next_flag.exit

next_flag.exit:                                   ; preds = %do.body.i, %acquire.exit.i, %noted.exit.i, %if.end32.i
  %retval.5.i = phi i32 [ %call.i, %do.body.i ], [ 0, %if.end32.i ], [ %retval.3.call24.i, %noted.exit.i ], [ %retval.1.call8.i, %acquire.exit.i ]
  %tobool7.not = icmp eq i32 %retval.5.i, 0
  br i1 %tobool7.not, label %if.end9, label %cleanup54

if.end9:                                          ; preds = %next_flag.exit, %for.cond.cleanup
  %retval.1 = phi i32 [ %retval.5.i, %next_flag.exit ], [ undef, %for.cond.cleanup ]
  %arraydecay = getelementptr inbounds %struct.Kernel, %struct.Kernel* %kernel, i64 0, i32 1, i64 0
  %driver = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 1
  %33 = load %struct.Driver*, %struct.Driver** %driver, align 8, !tbaa !20
  %launch = getelementptr inbounds %struct.Driver, %struct.Driver* %33, i64 0, i32 7
  %34 = load i32 (i8*, i32, i32, i32, i32, i32, i32, i32, i8*, i8**, i8**)*, i32 (i8*, i32, i32, i32, i32, i32, i32, i32, i8*, i8**, i8**)** %launch, align 8, !tbaa !55
  %function = getelementptr inbounds %struct.Kernel, %struct.Kernel* %kernel, i64 0, i32 0
  %35 = load i8*, i8** %function, align 8, !tbaa !56
  %36 = load i64, i64* %grid, align 8, !tbaa !33
  %conv = trunc i64 %36 to i32
  %arrayidx14 = getelementptr inbounds i64, i64* %grid, i64 1
  %37 = load i64, i64* %arrayidx14, align 8, !tbaa !33
  %conv15 = trunc i64 %37 to i32
  %arrayidx16 = getelementptr inbounds i64, i64* %grid, i64 2
  %38 = load i64, i64* %arrayidx16, align 8, !tbaa !33
  %conv17 = trunc i64 %38 to i32
  %39 = load i32, i32* %arraydecay, align 4, !tbaa !32
  %arrayidx19 = getelementptr inbounds %struct.Kernel, %struct.Kernel* %kernel, i64 0, i32 1, i64 1
  %40 = load i32, i32* %arrayidx19, align 4, !tbaa !32
  %arrayidx20 = getelementptr inbounds %struct.Kernel, %struct.Kernel* %kernel, i64 0, i32 1, i64 2
  %41 = load i32, i32* %arrayidx20, align 4, !tbaa !32
  %shared_bytes = getelementptr inbounds %struct.Kernel, %struct.Kernel* %kernel, i64 0, i32 2
  %42 = load i32, i32* %shared_bytes, align 4, !tbaa !57
  %stream = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 3
  %43 = load i8*, i8** %stream, align 8, !tbaa !30
  %call21 = call i32 %34(i8* noundef %35, i32 noundef %conv, i32 noundef %conv15, i32 noundef %conv17, i32 noundef %39, i32 noundef %40, i32 noundef %41, i32 noundef %42, i8* noundef %43, i8** noundef nonnull %vla, i8** noundef null) #3
  %tobool.not.i92 = icmp eq i32 %call21, 0
  br i1 %tobool.not.i92, label %noted.exit, label %if.end.i

if.end.i:                                         ; preds = %if.end9
  %failure1.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %44 = load i32, i32* %failure1.i, align 8, !tbaa !24
  %tobool2.not.i = icmp eq i32 %44, 0
  br i1 %tobool2.not.i, label %if.then3.i, label %noted.exit

if.then3.i:                                       ; preds = %if.end.i
  %failed_function.i = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 7, i32* %failed_function.i, align 4, !tbaa !25
  store i32 %call21, i32* %failure1.i, align 8, !tbaa !24
  br label %noted.exit

noted.exit:                                       ; preds = %if.end9, %if.end.i, %if.then3.i
  %tobool23.not = phi i1 [ true, %if.end9 ], [ false, %if.end.i ], [ false, %if.then3.i ]
  %retval.0.i = phi i32 [ 0, %if.end9 ], [ -2, %if.end.i ], [ -2, %if.then3.i ]
  %retval.1.call22 = select i1 %tobool23.not, i32 %retval.1, i32 %retval.0.i
  br i1 %tobool23.not, label %do.end30, label %cleanup54

do.end30:                                         ; preds = %noted.exit
  %times_launches = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 5
  %45 = load i32, i32* %times_launches, align 8, !tbaa !58
  %tobool31.not = icmp eq i32 %45, 0
  br i1 %tobool31.not, label %if.end47, label %do.body33

do.body33:                                        ; preds = %do.end30
  %46 = load %struct.Driver*, %struct.Driver** %driver, align 8, !tbaa !20
  %wait = getelementptr inbounds %struct.Driver, %struct.Driver* %46, i64 0, i32 6
  %47 = load i32 (i8*)*, i32 (i8*)** %wait, align 8, !tbaa !31
  %48 = load i8*, i8** %stream, align 8, !tbaa !30
  %call37 = call i32 %47(i8* noundef %48) #3
  %tobool.not.i93 = icmp eq i32 %call37, 0
  br i1 %tobool.not.i93, label %noted.exit100, label %if.end.i96

if.end.i96:                                       ; preds = %do.body33
  %failure1.i94 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 9
  %49 = load i32, i32* %failure1.i94, align 8, !tbaa !24
  %tobool2.not.i95 = icmp eq i32 %49, 0
  br i1 %tobool2.not.i95, label %if.then3.i98, label %noted.exit100

if.then3.i98:                                     ; preds = %if.end.i96
  %failed_function.i97 = getelementptr inbounds %struct.Session, %struct.Session* %session, i64 0, i32 8
  store i32 6, i32* %failed_function.i97, align 4, !tbaa !25
  store i32 %call37, i32* %failure1.i94, align 8, !tbaa !24
  br label %noted.exit100

noted.exit100:                                    ; preds = %do.body33, %if.end.i96, %if.then3.i98
  %tobool39.not = phi i1 [ true, %do.body33 ], [ false, %if.end.i96 ], [ false, %if.then3.i98 ]
  %retval.0.i99 = phi i32 [ 0, %do.body33 ], [ -2, %if.end.i96 ], [ -2, %if.then3.i98 ]
  %retval.1.call22.call38 = select i1 %tobool39.not, i32 %retval.1.call22, i32 %retval.0.i99
  br i1 %tobool39.not, label %if.end47, label %cleanup54

if.end47:                                         ; preds = %noted.exit100, %do.end30
  %50 = load i32, i32* %may_fail, align 4, !tbaa !52
  %tobool49 = icmp ne i32 %50, 0
  %cmp50 = icmp slt i64 %step, 0
  %or.cond = and i1 %cmp50, %tobool49
  br i1 %or.cond, label %cond.true, label %cleanup54

cond.true:                                        ; preds = %if.end47
  %call52 = call fastcc i32 @settle_flags(%struct.Session* noundef %session) #5
  br label %cleanup54

cleanup54:                                        ; preds = %noted.exit, %noted.exit100, %if.end47, %cond.true, %next_flag.exit
  %retval.5 = phi i32 [ %retval.5.i, %next_flag.exit ], [ %retval.1.call22.call38, %noted.exit100 ], [ %retval.1.call22, %noted.exit ], [ %call52, %cond.true ], [ 0, %if.end47 ]
  call void @llvm.lifetime.end.p0i8(i64 8, i8* nonnull %2) #4
  ret i32 %retval.5
}

declare i8* @malloc(i64 noundef) local_unnamed_addr #2

attributes #0 = { nounwind "frame-pointer"="none" "min-legal-vector-width"="0" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #1 = { argmemonly mustprogress nofree nosync nounwind willreturn }
attributes #2 = { "frame-pointer"="none" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #3 = { nobuiltin nounwind "no-builtins" }
attributes #4 = { nounwind }
attributes #5 = { nobuiltin "no-builtins" }


!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 7, !"PIC Level", i32 2}
!2 = !{!"Debian clang version 14.0.6"}
!3 = !{!4, !4, i64 0}
!4 = !{!"any pointer", !5, i64 0}
!5 = !{!"omnipotent char", !6, i64 0}
!6 = !{!"Simple C/C++ TBAA"}
!7 = !{!8, !9, i64 8}
!8 = !{!"Block", !4, i64 0, !9, i64 8, !9, i64 16, !10, i64 24}
!9 = !{!"long", !5, i64 0}
!10 = !{!"_Bool", !5, i64 0}
!11 = distinct !{!11, !12, !13}
!12 = !{!"llvm.loop.mustprogress"}
!13 = !{!"llvm.loop.unroll.disable"}
!14 = !{!8, !4, i64 0}
!15 = !{!16, !17, i64 44}
!16 = !{!"Session", !4, i64 0, !4, i64 8, !4, i64 16, !4, i64 24, !4, i64 32, !17, i64 40, !17, i64 44, !17, i64 48, !17, i64 52, !17, i64 56, !17, i64 60, !9, i64 64, !4, i64 72, !9, i64 80, !9, i64 88, !5, i64 96}
!17 = !{!"int", !5, i64 0}
!18 = !{!16, !4, i64 72}
!19 = !{!8, !10, i64 24}
!20 = !{!16, !4, i64 8}
!21 = !{!22, !4, i64 8}
!22 = !{!"", !4, i64 0, !4, i64 8, !4, i64 16, !4, i64 24, !4, i64 32, !4, i64 40, !4, i64 48, !4, i64 56}
!23 = !{!16, !4, i64 32}
!24 = !{!16, !17, i64 56}
!25 = !{!16, !17, i64 52}
!26 = distinct !{!26, !12, !13}
!27 = !{!16, !9, i64 88}
!28 = !{!22, !4, i64 24}
!29 = !{!16, !9, i64 80}
!30 = !{!16, !4, i64 24}
!31 = !{!22, !4, i64 48}
!32 = !{!17, !17, i64 0}
!33 = !{!9, !9, i64 0}
!34 = !{!16, !9, i64 64}
!35 = !{!16, !17, i64 60}
!36 = distinct !{!36, !12, !13}
!37 = !{i8 0, i8 2}
!38 = !{!8, !9, i64 16}
!39 = distinct !{!39, !12, !13}
!40 = !{!22, !4, i64 0}
!41 = !{i64 0, i64 8, !3, i64 8, i64 8, !33, i64 16, i64 8, !33, i64 24, i64 1, !42}
!42 = !{!10, !10, i64 0}
!43 = !{i64 0, i64 8, !33, i64 8, i64 8, !33, i64 16, i64 1, !42}
!44 = !{i64 0, i64 8, !33, i64 8, i64 1, !42}
!45 = !{i64 0, i64 1, !42}
!46 = !{!16, !17, i64 48}
!47 = !{!22, !4, i64 16}
!48 = !{!22, !4, i64 32}
!49 = !{!16, !4, i64 16}
!50 = !{!51, !17, i64 24}
!51 = !{!"", !4, i64 0, !5, i64 8, !17, i64 20, !17, i64 24, !17, i64 28}
!52 = !{!51, !17, i64 28}
!53 = distinct !{!53, !12, !13}
!54 = !{!22, !4, i64 40}
!55 = !{!22, !4, i64 56}
!56 = !{!51, !4, i64 0}
!57 = !{!51, !17, i64 20}
!58 = !{!16, !17, i64 40}
