; Written by generate.py from driver.c and its headers, whose SHA-256 is 6cc1378c2add74d8a17f368b5a3441c900f0e2f6440863c8824d880189f14d6c

%struct.Queue = type { i8* (i8*, i64, i64, i8*, i32*)*, i32 (i8*)*, i32 (i8*, i8*, i32, i64, i64, i8*, i32, i8*, i8*)*, i32 (i8*, i8*, i32, i64, i64, i8*, i32, i8*, i8*)*, i32 (i8*, i8*, i8*, i64, i64, i64, i32, i8*, i8*)*, i32 (i8*, i8*, i8*, i64, i64, i64, i32, i8*, i8*)*, i32 (i8*)*, i32 (i8*, i32, i64, i8*)*, i32 (i8*, i8*, i32, i64*, i64*, i64*, i32, i8*, i8**)*, i8*, i8*, i64, i64, i64, [256 x i8*], [65536 x i8*] }
%struct.Function = type { i8*, i8* }

; Function Attrs: nounwind
define i32 @tw_allocate(i64* nocapture noundef writeonly %address, i64 noundef %bytes, %struct.Queue* nocapture noundef %q) local_unnamed_addr #0 {
entry:
  %failure = alloca i32, align 4
  %last_buffer = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 13
  %last_buffer.promoted = load i64, i64* %last_buffer, align 8, !tbaa !3
  br label %for.body

for.cond:                                         ; preds = %for.body
  %inc = add nuw nsw i32 %tried.019, 1
  %exitcond.not = icmp eq i32 %inc, 65536
  br i1 %exitcond.not, label %cleanup.loopexit, label %for.body, !llvm.loop !9

for.body:                                         ; preds = %entry, %for.cond
  %tried.019 = phi i32 [ 0, %entry ], [ %inc, %for.cond ]
  %add1718 = phi i64 [ %last_buffer.promoted, %entry ], [ %add, %for.cond ]
  %rem = srem i64 %add1718, 65535
  %add = add nsw i64 %rem, 1
  %arrayidx = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 15, i64 %add
  %0 = load i8*, i8** %arrayidx, align 8, !tbaa !12
  %tobool.not = icmp eq i8* %0, null
  br i1 %tobool.not, label %if.end, label %for.cond

if.end:                                           ; preds = %for.body
  store i64 %add, i64* %last_buffer, align 8, !tbaa !3
  %last_buffer.le = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 13
  %1 = bitcast i32* %failure to i8*
  call void @llvm.lifetime.start.p0i8(i64 4, i8* nonnull %1) #2
  %clCreateBuffer = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 0
  %2 = load i8* (i8*, i64, i64, i8*, i32*)*, i8* (i8*, i64, i64, i8*, i32*)** %clCreateBuffer, align 8, !tbaa !13
  %context = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 9
  %3 = load i8*, i8** %context, align 8, !tbaa !14
  %call = call i8* %2(i8* noundef %3, i64 noundef 1, i64 noundef %bytes, i8* noundef null, i32* noundef nonnull %failure) #3
  %4 = load i64, i64* %last_buffer.le, align 8, !tbaa !3
  %arrayidx5 = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 15, i64 %4
  store i8* %call, i8** %arrayidx5, align 8, !tbaa !12
  %shl = shl i64 %4, 40
  store i64 %shl, i64* %address, align 8, !tbaa !15
  %5 = load i32, i32* %failure, align 4, !tbaa !16
  call void @llvm.lifetime.end.p0i8(i64 4, i8* nonnull %1) #2
  br label %cleanup

cleanup.loopexit:                                 ; preds = %for.cond
  store i64 %add, i64* %last_buffer, align 8, !tbaa !3
  br label %cleanup

cleanup:                                          ; preds = %cleanup.loopexit, %if.end
  %spec.select = phi i32 [ %5, %if.end ], [ -5, %cleanup.loopexit ]
  ret i32 %spec.select
}

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.start.p0i8(i64 immarg, i8* nocapture) #1

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.end.p0i8(i64 immarg, i8* nocapture) #1

; Function Attrs: nounwind
define i32 @tw_release(i64 noundef %address, %struct.Queue* nocapture noundef %q) local_unnamed_addr #0 {
entry:
  %shr = lshr i64 %address, 40
  %arrayidx = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 15, i64 %shr
  %0 = load i8*, i8** %arrayidx, align 8, !tbaa !12
  store i8* null, i8** %arrayidx, align 8, !tbaa !12
  %clReleaseMemObject = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 1
  %1 = load i32 (i8*)*, i32 (i8*)** %clReleaseMemObject, align 8, !tbaa !18
  %call = call i32 %1(i8* noundef %0) #3
  ret i32 %call
}

; Function Attrs: nounwind
define i32 @tw_upload(i64 noundef %to, i8* noundef %from, i64 noundef %bytes, %struct.Queue* nocapture noundef readonly %q) local_unnamed_addr #0 {
entry:
  %clEnqueueWriteBuffer = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 2
  %0 = load i32 (i8*, i8*, i32, i64, i64, i8*, i32, i8*, i8*)*, i32 (i8*, i8*, i32, i64, i64, i8*, i32, i8*, i8*)** %clEnqueueWriteBuffer, align 8, !tbaa !19
  %queue = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 10
  %1 = load i8*, i8** %queue, align 8, !tbaa !20
  %shr = lshr i64 %to, 40
  %arrayidx = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 15, i64 %shr
  %2 = load i8*, i8** %arrayidx, align 8, !tbaa !12
  %and = and i64 %to, 1099511627775
  %call = call i32 %0(i8* noundef %1, i8* noundef %2, i32 noundef 1, i64 noundef %and, i64 noundef %bytes, i8* noundef %from, i32 noundef 0, i8* noundef null, i8* noundef null) #3
  ret i32 %call
}

; Function Attrs: nounwind
define i32 @tw_download(i8* noundef %to, i64 noundef %from, i64 noundef %bytes, %struct.Queue* nocapture noundef readonly %q) local_unnamed_addr #0 {
entry:
  %clEnqueueReadBuffer = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 3
  %0 = load i32 (i8*, i8*, i32, i64, i64, i8*, i32, i8*, i8*)*, i32 (i8*, i8*, i32, i64, i64, i8*, i32, i8*, i8*)** %clEnqueueReadBuffer, align 8, !tbaa !21
  %queue = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 10
  %1 = load i8*, i8** %queue, align 8, !tbaa !20
  %shr = lshr i64 %from, 40
  %arrayidx = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 15, i64 %shr
  %2 = load i8*, i8** %arrayidx, align 8, !tbaa !12
  %and = and i64 %from, 1099511627775
  %call = call i32 %0(i8* noundef %1, i8* noundef %2, i32 noundef 1, i64 noundef %and, i64 noundef %bytes, i8* noundef %to, i32 noundef 0, i8* noundef null, i8* noundef null) #3
  ret i32 %call
}

; Function Attrs: nounwind
define i32 @tw_copy(i64 noundef %to, i64 noundef %from, i64 noundef %bytes, %struct.Queue* nocapture noundef readonly %q) local_unnamed_addr #0 {
entry:
  %clEnqueueCopyBuffer = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 4
  %0 = load i32 (i8*, i8*, i8*, i64, i64, i64, i32, i8*, i8*)*, i32 (i8*, i8*, i8*, i64, i64, i64, i32, i8*, i8*)** %clEnqueueCopyBuffer, align 8, !tbaa !22
  %queue = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 10
  %1 = load i8*, i8** %queue, align 8, !tbaa !20
  %shr = lshr i64 %from, 40
  %arrayidx = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 15, i64 %shr
  %2 = load i8*, i8** %arrayidx, align 8, !tbaa !12
  %shr2 = lshr i64 %to, 40
  %arrayidx3 = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 15, i64 %shr2
  %3 = load i8*, i8** %arrayidx3, align 8, !tbaa !12
  %and = and i64 %from, 1099511627775
  %and4 = and i64 %to, 1099511627775
  %call = call i32 %0(i8* noundef %1, i8* noundef %2, i8* noundef %3, i64 noundef %and, i64 noundef %and4, i64 noundef %bytes, i32 noundef 0, i8* noundef null, i8* noundef null) #3
  ret i32 %call
}

; Function Attrs: nounwind
define i32 @tw_fill(i64 noundef %address, i8 noundef zeroext %byte, i64 noundef %bytes, %struct.Queue* nocapture noundef readonly %q) local_unnamed_addr #0 {
entry:
  %byte.addr = alloca i8, align 1
  store i8 %byte, i8* %byte.addr, align 1, !tbaa !23
  %clEnqueueFillBuffer = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 5
  %0 = load i32 (i8*, i8*, i8*, i64, i64, i64, i32, i8*, i8*)*, i32 (i8*, i8*, i8*, i64, i64, i64, i32, i8*, i8*)** %clEnqueueFillBuffer, align 8, !tbaa !24
  %queue = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 10
  %1 = load i8*, i8** %queue, align 8, !tbaa !20
  %shr = lshr i64 %address, 40
  %arrayidx = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 15, i64 %shr
  %2 = load i8*, i8** %arrayidx, align 8, !tbaa !12
  %and = and i64 %address, 1099511627775
  %call = call i32 %0(i8* noundef %1, i8* noundef %2, i8* noundef nonnull %byte.addr, i64 noundef 1, i64 noundef %and, i64 noundef %bytes, i32 noundef 0, i8* noundef null, i8* noundef null) #3
  ret i32 %call
}

; Function Attrs: nounwind
define i32 @tw_wait(%struct.Queue* nocapture noundef readonly %q) local_unnamed_addr #0 {
entry:
  %clFinish = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 6
  %0 = load i32 (i8*)*, i32 (i8*)** %clFinish, align 8, !tbaa !25
  %queue = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 10
  %1 = load i8*, i8** %queue, align 8, !tbaa !20
  %call = call i32 %0(i8* noundef %1) #3
  ret i32 %call
}

; Function Attrs: nounwind
define i32 @tw_launch(%struct.Function* nocapture noundef readonly %function, i32 noundef %grid_x, i32 noundef %grid_y, i32 noundef %grid_z, i32 noundef %block_x, i32 noundef %block_y, i32 noundef %block_z, i32 noundef %shared_bytes, %struct.Queue* noundef %q, i8** nocapture noundef readonly %arguments, i8** nocapture noundef readnone %extra) local_unnamed_addr #0 {
entry:
  %offset = alloca i64, align 8
  %group = alloca [3 x i64], align 16
  %all = alloca [3 x i64], align 16
  %widths = getelementptr inbounds %struct.Function, %struct.Function* %function, i64 0, i32 1
  %0 = load i8*, i8** %widths, align 8, !tbaa !26
  %1 = load i8, i8* %0, align 1, !tbaa !23
  %tobool97.not = icmp eq i8 %1, 0
  br i1 %tobool97.not, label %for.cond.cleanup, label %for.body.lr.ph

for.body.lr.ph:                                   ; preds = %entry
  %clSetKernelArg = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 7
  %kernel = getelementptr inbounds %struct.Function, %struct.Function* %function, i64 0, i32 0
  %2 = bitcast i64* %offset to i8*
  %clSetKernelArg15 = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 7
  %kernel16 = getelementptr inbounds %struct.Function, %struct.Function* %function, i64 0, i32 0
  br label %for.body

for.cond.cleanup:                                 ; preds = %for.inc, %entry
  %failure.0.lcssa = phi i32 [ 0, %entry ], [ %failure.2, %for.inc ]
  %tobool1.not.lcssa = phi i1 [ true, %entry ], [ %tobool1.not, %for.inc ]
  br i1 %tobool1.not.lcssa, label %if.end30, label %cleanup

for.body:                                         ; preds = %for.body.lr.ph, %for.inc
  %3 = phi i8 [ %1, %for.body.lr.ph ], [ %16, %for.inc ]
  %idxprom100 = phi i64 [ 0, %for.body.lr.ph ], [ %idxprom, %for.inc ]
  %number.099 = phi i32 [ 0, %for.body.lr.ph ], [ %number.2, %for.inc ]
  %at.098 = phi i32 [ 0, %for.body.lr.ph ], [ %inc27, %for.inc ]
  %cmp.not = icmp eq i8 %3, -1
  br i1 %cmp.not, label %if.end, label %if.then

if.then:                                          ; preds = %for.body
  %4 = load i32 (i8*, i32, i64, i8*)*, i32 (i8*, i32, i64, i8*)** %clSetKernelArg, align 8, !tbaa !28
  %5 = load i8*, i8** %kernel, align 8, !tbaa !29
  %inc = add i32 %number.099, 1
  %conv10 = zext i8 %3 to i64
  %arrayidx12 = getelementptr inbounds i8*, i8** %arguments, i64 %idxprom100
  %6 = load i8*, i8** %arrayidx12, align 8, !tbaa !12
  %call = call i32 %4(i8* noundef %5, i32 noundef %number.099, i64 noundef %conv10, i8* noundef %6) #3
  br label %for.inc

if.end:                                           ; preds = %for.body
  %arrayidx14 = getelementptr inbounds i8*, i8** %arguments, i64 %idxprom100
  %7 = bitcast i8** %arrayidx14 to i64**
  %8 = load i64*, i64** %7, align 8, !tbaa !12
  %9 = load i64, i64* %8, align 8, !tbaa !15
  call void @llvm.lifetime.start.p0i8(i64 8, i8* nonnull %2) #2
  %and = and i64 %9, 1099511627775
  store i64 %and, i64* %offset, align 8, !tbaa !15
  %10 = load i32 (i8*, i32, i64, i8*)*, i32 (i8*, i32, i64, i8*)** %clSetKernelArg15, align 8, !tbaa !28
  %11 = load i8*, i8** %kernel16, align 8, !tbaa !29
  %inc17 = add i32 %number.099, 1
  %shr = lshr i64 %9, 40
  %arrayidx18 = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 15, i64 %shr
  %12 = bitcast i8** %arrayidx18 to i8*
  %call19 = call i32 %10(i8* noundef %11, i32 noundef %number.099, i64 noundef 8, i8* noundef nonnull %12) #3
  %tobool20.not = icmp eq i32 %call19, 0
  br i1 %tobool20.not, label %if.then21, label %if.end26

if.then21:                                        ; preds = %if.end
  %13 = load i32 (i8*, i32, i64, i8*)*, i32 (i8*, i32, i64, i8*)** %clSetKernelArg15, align 8, !tbaa !28
  %14 = load i8*, i8** %kernel16, align 8, !tbaa !29
  %inc24 = add i32 %number.099, 2
  %call25 = call i32 %13(i8* noundef %14, i32 noundef %inc17, i64 noundef 8, i8* noundef nonnull %2) #3
  br label %if.end26

if.end26:                                         ; preds = %if.then21, %if.end
  %number.1 = phi i32 [ %inc17, %if.end ], [ %inc24, %if.then21 ]
  %failure.1 = phi i32 [ %call19, %if.end ], [ %call25, %if.then21 ]
  call void @llvm.lifetime.end.p0i8(i64 8, i8* nonnull %2) #2
  br label %for.inc

for.inc:                                          ; preds = %if.end26, %if.then
  %number.2 = phi i32 [ %inc, %if.then ], [ %number.1, %if.end26 ]
  %failure.2 = phi i32 [ %call, %if.then ], [ %failure.1, %if.end26 ]
  %inc27 = add i32 %at.098, 1
  %15 = load i8*, i8** %widths, align 8, !tbaa !26
  %idxprom = zext i32 %inc27 to i64
  %arrayidx = getelementptr inbounds i8, i8* %15, i64 %idxprom
  %16 = load i8, i8* %arrayidx, align 1, !tbaa !23
  %tobool = icmp ne i8 %16, 0
  %tobool1.not = icmp eq i32 %failure.2, 0
  %17 = select i1 %tobool, i1 %tobool1.not, i1 false
  br i1 %17, label %for.body, label %for.cond.cleanup, !llvm.loop !30

if.end30:                                         ; preds = %for.cond.cleanup
  %18 = bitcast [3 x i64]* %group to i8*
  call void @llvm.lifetime.start.p0i8(i64 24, i8* nonnull %18) #2
  %arrayinit.begin = getelementptr inbounds [3 x i64], [3 x i64]* %group, i64 0, i64 0
  %conv31 = zext i32 %block_x to i64
  store i64 %conv31, i64* %arrayinit.begin, align 16, !tbaa !15
  %arrayinit.element = getelementptr inbounds [3 x i64], [3 x i64]* %group, i64 0, i64 1
  %conv32 = zext i32 %block_y to i64
  store i64 %conv32, i64* %arrayinit.element, align 8, !tbaa !15
  %arrayinit.element33 = getelementptr inbounds [3 x i64], [3 x i64]* %group, i64 0, i64 2
  %conv34 = zext i32 %block_z to i64
  store i64 %conv34, i64* %arrayinit.element33, align 16, !tbaa !15
  %19 = bitcast [3 x i64]* %all to i8*
  call void @llvm.lifetime.start.p0i8(i64 24, i8* nonnull %19) #2
  %arrayinit.begin35 = getelementptr inbounds [3 x i64], [3 x i64]* %all, i64 0, i64 0
  %conv36 = zext i32 %grid_x to i64
  %mul = mul nuw i64 %conv31, %conv36
  store i64 %mul, i64* %arrayinit.begin35, align 16, !tbaa !15
  %arrayinit.element38 = getelementptr inbounds [3 x i64], [3 x i64]* %all, i64 0, i64 1
  %conv39 = zext i32 %grid_y to i64
  %mul41 = mul nuw i64 %conv32, %conv39
  store i64 %mul41, i64* %arrayinit.element38, align 8, !tbaa !15
  %arrayinit.element42 = getelementptr inbounds [3 x i64], [3 x i64]* %all, i64 0, i64 2
  %conv43 = zext i32 %grid_z to i64
  %mul45 = mul nuw i64 %conv34, %conv43
  store i64 %mul45, i64* %arrayinit.element42, align 16, !tbaa !15
  %keeps_events = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 11
  %20 = load i64, i64* %keeps_events, align 8, !tbaa !31
  %tobool46.not = icmp eq i64 %20, 0
  br i1 %tobool46.not, label %cond.end, label %land.lhs.true

land.lhs.true:                                    ; preds = %if.end30
  %event_count = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 12
  %21 = load i64, i64* %event_count, align 8, !tbaa !32
  %cmp47 = icmp slt i64 %21, 256
  %arrayidx50 = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 14, i64 %21
  %spec.select = select i1 %cmp47, i8** %arrayidx50, i8** null
  br label %cond.end

cond.end:                                         ; preds = %land.lhs.true, %if.end30
  %cond = phi i8** [ null, %if.end30 ], [ %spec.select, %land.lhs.true ]
  %clEnqueueNDRangeKernel = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 8
  %22 = load i32 (i8*, i8*, i32, i64*, i64*, i64*, i32, i8*, i8**)*, i32 (i8*, i8*, i32, i64*, i64*, i64*, i32, i8*, i8**)** %clEnqueueNDRangeKernel, align 8, !tbaa !33
  %queue = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 10
  %23 = load i8*, i8** %queue, align 8, !tbaa !20
  %kernel51 = getelementptr inbounds %struct.Function, %struct.Function* %function, i64 0, i32 0
  %24 = load i8*, i8** %kernel51, align 8, !tbaa !29
  %call53 = call i32 %22(i8* noundef %23, i8* noundef %24, i32 noundef 3, i64* noundef null, i64* noundef nonnull %arrayinit.begin35, i64* noundef nonnull %arrayinit.begin, i32 noundef 0, i8* noundef null, i8** noundef %cond) #3
  %tobool54 = icmp ne i8** %cond, null
  %tobool56.not = icmp eq i32 %call53, 0
  %25 = select i1 %tobool54, i1 %tobool56.not, i1 false
  %26 = zext i1 %25 to i64
  %event_count60 = getelementptr inbounds %struct.Queue, %struct.Queue* %q, i64 0, i32 12
  %27 = load i64, i64* %event_count60, align 8, !tbaa !32
  %add = add nsw i64 %27, %26
  store i64 %add, i64* %event_count60, align 8, !tbaa !32
  call void @llvm.lifetime.end.p0i8(i64 24, i8* nonnull %19) #2
  call void @llvm.lifetime.end.p0i8(i64 24, i8* nonnull %18) #2
  br label %cleanup

cleanup:                                          ; preds = %for.cond.cleanup, %cond.end
  %retval.0 = phi i32 [ %call53, %cond.end ], [ %failure.0.lcssa, %for.cond.cleanup ]
  ret i32 %retval.0
}

attributes #0 = { nounwind "frame-pointer"="none" "min-legal-vector-width"="0" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #1 = { argmemonly mustprogress nofree nosync nounwind willreturn }
attributes #2 = { nounwind }
attributes #3 = { nobuiltin nounwind "no-builtins" }


!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 7, !"PIC Level", i32 2}
!2 = !{!"Debian clang version 14.0.6"}
!3 = !{!4, !8, i64 104}
!4 = !{!"", !5, i64 0, !5, i64 8, !5, i64 16, !5, i64 24, !5, i64 32, !5, i64 40, !5, i64 48, !5, i64 56, !5, i64 64, !5, i64 72, !5, i64 80, !8, i64 88, !8, i64 96, !8, i64 104, !6, i64 112, !6, i64 2160}
!5 = !{!"any pointer", !6, i64 0}
!6 = !{!"omnipotent char", !7, i64 0}
!7 = !{!"Simple C/C++ TBAA"}
!8 = !{!"long", !6, i64 0}
!9 = distinct !{!9, !10, !11}
!10 = !{!"llvm.loop.mustprogress"}
!11 = !{!"llvm.loop.unroll.disable"}
!12 = !{!5, !5, i64 0}
!13 = !{!4, !5, i64 0}
!14 = !{!4, !5, i64 72}
!15 = !{!8, !8, i64 0}
!16 = !{!17, !17, i64 0}
!17 = !{!"int", !6, i64 0}
!18 = !{!4, !5, i64 8}
!19 = !{!4, !5, i64 16}
!20 = !{!4, !5, i64 80}
!21 = !{!4, !5, i64 24}
!22 = !{!4, !5, i64 32}
!23 = !{!6, !6, i64 0}
!24 = !{!4, !5, i64 40}
!25 = !{!4, !5, i64 48}
!26 = !{!27, !5, i64 8}
!27 = !{!"", !5, i64 0, !5, i64 8}
!28 = !{!4, !5, i64 56}
!29 = !{!27, !5, i64 0}
!30 = distinct !{!30, !10, !11}
!31 = !{!4, !8, i64 88}
!32 = !{!4, !8, i64 96}
!33 = !{!4, !5, i64 64}
