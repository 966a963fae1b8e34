; Written by generate.py from library.c and its headers, whose SHA-256 is ce21ee08902c8b09a06f6ee6a4409d327f962096fec989c347d0899b8fbb412f

%struct.anon = type { %struct.Port*, %struct.Port*, i8**, %struct.Message*, %struct.Blame**, %struct.State*, i64, i64, i64, i64, i64, i64, i64, i64, i64 }
%struct.Port = type { i8*, i8*, i64, i64, [0 x i64] }
%struct.Message = type { i32, i8* }
%struct.Blame = type { i8*, i8* }
%struct.State = type { i64, i64, [0 x i64] }
%struct.Opaque = type { [16 x i64] }
%struct.Pool = type opaque
%struct.Handle = type { i8*, i64, %struct.Context*, i64 }
%struct.Context = type { i32, i64, %struct.Pool*, %struct.Block*, i64, i64*, i64, i32 ()*, i64, i8*, i64, i64, [15 x i64] }
%struct.Block = type opaque
%struct.Tensor = type { i8*, [0 x i64] }
%struct.Stream = type { %struct.Handle*, %struct.Tensor* }

@.str = private unnamed_addr constant [3 x i8] c"rb\00", align 1
@.str.1 = private unnamed_addr constant [29 x i8] c"cannot open the weights '%s'\00", align 1
@tw_model = external local_unnamed_addr constant %struct.anon, align 8
@.str.2 = private unnamed_addr constant [66 x i8] c"the weights '%s' are damaged, or were not exported with this code\00", align 1
@.str.3 = private unnamed_addr constant [27 x i8] c"there is not enough memory\00", align 1
@pool_once = internal global %struct.Opaque zeroinitializer, align 8
@tw_once_initialiser = external local_unnamed_addr constant i32, align 4
@pool = internal unnamed_addr global %struct.Pool* null, align 8
@.str.4 = private unnamed_addr constant [3 x i8] c"%s\00", align 1
@.str.5 = private unnamed_addr constant [5 x i8] c"%lld\00", align 1
@.str.6 = private unnamed_addr constant [7 x i8] c"%s%s%s\00", align 1

; Function Attrs: nounwind
define void @tw_export_close(%struct.Handle* noundef %handle) local_unnamed_addr #0 {
entry:
  %tobool.not = icmp eq %struct.Handle* %handle, null
  br i1 %tobool.not, label %return, label %if.end

if.end:                                           ; preds = %entry
  %spare = getelementptr inbounds %struct.Handle, %struct.Handle* %handle, i64 0, i32 2
  %0 = bitcast %struct.Context** %spare to i64*
  %atomic-load = load atomic i64, i64* %0 seq_cst, align 8, !tbaa !3
  %tobool.not.i = icmp eq i64 %atomic-load, 0
  br i1 %tobool.not.i, label %drop_context.exit, label %if.then.i

if.then.i:                                        ; preds = %if.end
  %1 = inttoptr i64 %atomic-load to %struct.Context*
  call void @tw_clear(%struct.Context* noundef nonnull %1) #7
  br label %drop_context.exit

drop_context.exit:                                ; preds = %if.end, %if.then.i
  %2 = inttoptr i64 %atomic-load to i8*
  call void @free(i8* noundef %2) #7
  %weights = getelementptr inbounds %struct.Handle, %struct.Handle* %handle, i64 0, i32 0
  %3 = load i8*, i8** %weights, align 8, !tbaa !9
  call void @free(i8* noundef %3) #7
  %4 = bitcast %struct.Handle* %handle to i8*
  call void @free(i8* noundef nonnull %4) #7
  br label %return

return:                                           ; preds = %entry, %drop_context.exit
  ret void
}

declare void @free(i8* noundef) local_unnamed_addr #1

; Function Attrs: nounwind
define %struct.Handle* @tw_export_open(i8* noundef %path, i32 noundef %threads, i8* noundef %error) local_unnamed_addr #0 {
entry:
  %call = call i8* @fopen(i8* noundef %path, i8* noundef getelementptr inbounds ([3 x i8], [3 x i8]* @.str, i64 0, i64 0)) #7
  %tobool.not = icmp eq i8* %call, null
  br i1 %tobool.not, label %if.then, label %if.end

if.then:                                          ; preds = %entry
  %tobool1.not = icmp eq i8* %error, null
  %0 = select i1 %tobool1.not, i64 0, i64 512
  %call2 = call i32 (i8*, i64, i8*, ...) @snprintf(i8* noundef %error, i64 noundef %0, i8* noundef getelementptr inbounds ([29 x i8], [29 x i8]* @.str.1, i64 0, i64 0), i8* noundef %path) #7
  br label %cleanup49

if.end:                                           ; preds = %entry
  %1 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 11), align 8, !tbaa !10
  %add = add i64 %1, 1
  %call3 = call i8* @calloc(i64 noundef 1, i64 noundef 32) #7
  %2 = bitcast i8* %call3 to %struct.Handle*
  %tobool4.not = icmp eq i8* %call3, null
  br i1 %tobool4.not, label %land.end, label %land.rhs

land.rhs:                                         ; preds = %if.end
  %call5 = call i8* @tw_aligned(i64 noundef %add) #7
  %weights = bitcast i8* %call3 to i8**
  store i8* %call5, i8** %weights, align 8, !tbaa !9
  %tobool6 = icmp ne i8* %call5, null
  br label %land.end

land.end:                                         ; preds = %land.rhs, %if.end
  %3 = phi i1 [ false, %if.end ], [ %tobool6, %land.rhs ]
  br i1 %3, label %land.lhs.true, label %if.then21.sink.split

land.lhs.true:                                    ; preds = %land.end
  %weights9 = bitcast i8* %call3 to i8**
  %4 = load i8*, i8** %weights9, align 8, !tbaa !9
  %call10 = call i64 @fread(i8* noundef %4, i64 noundef 1, i64 noundef %add, i8* noundef nonnull %call) #7
  %cmp = icmp eq i64 %call10, %1
  br i1 %cmp, label %land.rhs12, label %if.then21.sink.split

land.rhs12:                                       ; preds = %land.lhs.true
  %5 = bitcast i8* %call3 to i64**
  %6 = load i64*, i64** %5, align 8, !tbaa !9
  %div = lshr i64 %1, 3
  %cmp12.not.i = icmp ult i64 %1, 8
  br i1 %cmp12.not.i, label %checksum.exit, label %for.body.i

for.body.i:                                       ; preds = %land.rhs12, %for.body.i
  %at.014.i = phi i64 [ %inc.i, %for.body.i ], [ 0, %land.rhs12 ]
  %sum.013.i = phi i64 [ %add3.i, %for.body.i ], [ 0, %land.rhs12 ]
  %arrayidx.i = getelementptr inbounds i64, i64* %6, i64 %at.014.i
  %7 = load i64, i64* %arrayidx.i, align 8, !tbaa !12
  %shr.i = lshr i64 %7, 32
  %xor.i = xor i64 %shr.i, %7
  %mul.i = shl nuw i64 %at.014.i, 1
  %add.i = or i64 %mul.i, 1
  %mul2.i = mul i64 %xor.i, %add.i
  %add3.i = add i64 %mul2.i, %sum.013.i
  %inc.i = add nuw nsw i64 %at.014.i, 1
  %exitcond.not.i = icmp eq i64 %inc.i, %div
  br i1 %exitcond.not.i, label %checksum.exit, label %for.body.i, !llvm.loop !13

checksum.exit:                                    ; preds = %for.body.i, %land.rhs12
  %sum.0.lcssa.i = phi i64 [ 0, %land.rhs12 ], [ %add3.i, %for.body.i ]
  %8 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 12), align 8, !tbaa !16
  %cmp15 = icmp eq i64 %sum.0.lcssa.i, %8
  %call19 = call i32 @fclose(i8* noundef nonnull %call) #7
  br i1 %cmp15, label %if.end33, label %if.then21

if.then21.sink.split:                             ; preds = %land.end, %land.lhs.true
  %call19.c77 = call i32 @fclose(i8* noundef nonnull %call) #7
  br label %if.then21

if.then21:                                        ; preds = %if.then21.sink.split, %checksum.exit
  %tobool24.not = icmp eq i8* %error, null
  %9 = select i1 %tobool24.not, i64 0, i64 512
  br i1 %3, label %if.then23, label %if.else

if.then23:                                        ; preds = %if.then21
  %call27 = call i32 (i8*, i64, i8*, ...) @snprintf(i8* noundef %error, i64 noundef %9, i8* noundef getelementptr inbounds ([66 x i8], [66 x i8]* @.str.2, i64 0, i64 0), i8* noundef %path) #7
  br label %if.end32

if.else:                                          ; preds = %if.then21
  %call31 = call i32 (i8*, i64, i8*, ...) @snprintf(i8* noundef %error, i64 noundef %9, i8* noundef getelementptr inbounds ([27 x i8], [27 x i8]* @.str.3, i64 0, i64 0)) #7
  br label %if.end32

if.end32:                                         ; preds = %if.else, %if.then23
  %tobool.not.i = icmp eq i8* %call3, null
  br i1 %tobool.not.i, label %cleanup49, label %if.end.i

if.end.i:                                         ; preds = %if.end32
  %spare.i = getelementptr inbounds i8, i8* %call3, i64 16
  %10 = bitcast i8* %spare.i to i64*
  %atomic-load.i = load atomic i64, i64* %10 seq_cst, align 8, !tbaa !3
  %tobool.not.i.i = icmp eq i64 %atomic-load.i, 0
  br i1 %tobool.not.i.i, label %drop_context.exit.i, label %if.then.i.i

if.then.i.i:                                      ; preds = %if.end.i
  %11 = inttoptr i64 %atomic-load.i to %struct.Context*
  call void @tw_clear(%struct.Context* noundef nonnull %11) #7
  br label %drop_context.exit.i

drop_context.exit.i:                              ; preds = %if.then.i.i, %if.end.i
  %12 = inttoptr i64 %atomic-load.i to i8*
  call void @free(i8* noundef %12) #7
  %weights.i = bitcast i8* %call3 to i8**
  %13 = load i8*, i8** %weights.i, align 8, !tbaa !9
  call void @free(i8* noundef %13) #7
  call void @free(i8* noundef nonnull %call3) #7
  br label %cleanup49

if.end33:                                         ; preds = %checksum.exit
  %14 = load i32, i32* @tw_once_initialiser, align 4, !tbaa !17
  %conv.i = sext i32 %14 to i64
  %15 = cmpxchg i64* getelementptr inbounds (%struct.Opaque, %struct.Opaque* @pool_once, i64 0, i32 0, i64 0), i64 0, i64 %conv.i seq_cst seq_cst, align 8
  %call.i = call i32 @pthread_once(%struct.Opaque* noundef nonnull @pool_once, void ()* noundef nonnull @start_first_pool) #7
  %cmp34 = icmp sgt i32 %threads, 0
  %cmp36 = icmp slt i32 %threads, 256
  %cond39 = select i1 %cmp36, i32 %threads, i32 256
  %conv40 = sext i32 %cond39 to i64
  %16 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 13), align 8
  %cond43 = select i1 %cmp34, i64 %conv40, i64 %16
  %threads44 = getelementptr inbounds i8, i8* %call3, i64 8
  %17 = bitcast i8* %threads44 to i64*
  store i64 %cond43, i64* %17, align 8, !tbaa !19
  br label %cleanup49

cleanup49:                                        ; preds = %drop_context.exit.i, %if.end32, %if.end33, %if.then
  %retval.1 = phi %struct.Handle* [ null, %if.then ], [ %2, %if.end33 ], [ null, %if.end32 ], [ null, %drop_context.exit.i ]
  ret %struct.Handle* %retval.1
}

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.start.p0i8(i64 immarg, i8* nocapture) #2

declare i8* @fopen(i8* noundef, i8* noundef) local_unnamed_addr #1

declare i32 @snprintf(i8* noundef, i64 noundef, i8* noundef, ...) local_unnamed_addr #1

declare i8* @calloc(i64 noundef, i64 noundef) local_unnamed_addr #1

declare i8* @tw_aligned(i64 noundef) local_unnamed_addr #1

declare i64 @fread(i8* noundef, i64 noundef, i64 noundef, i8* noundef) local_unnamed_addr #1

declare i32 @fclose(i8* noundef) local_unnamed_addr #1

; Function Attrs: argmemonly mustprogress nofree nosync nounwind willreturn
declare void @llvm.lifetime.end.p0i8(i64 immarg, i8* nocapture) #2

; Function Attrs: nounwind
define void @tw_export_free_outputs(%struct.Tensor* nocapture noundef %outputs) local_unnamed_addr #0 {
entry:
  %0 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 7), align 8, !tbaa !20
  %cmp12 = icmp sgt i64 %0, 0
  br i1 %cmp12, label %for.body.lr.ph, label %for.cond.cleanup

for.body.lr.ph:                                   ; preds = %entry
  %1 = bitcast %struct.Tensor* %outputs to i8*
  %2 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 10), align 8, !tbaa !21
  %mul = shl nsw i64 %2, 3
  %add = add i64 %mul, 8
  br label %for.body

for.cond.cleanup:                                 ; preds = %for.body, %entry
  ret void

for.body:                                         ; preds = %for.body.lr.ph, %for.body
  %at.013 = phi i64 [ 0, %for.body.lr.ph ], [ %inc, %for.body ]
  %mul1 = mul i64 %add, %at.013
  %add.ptr = getelementptr inbounds i8, i8* %1, i64 %mul1
  %data = bitcast i8* %add.ptr to i8**
  %3 = load i8*, i8** %data, align 8, !tbaa !22
  call void @free(i8* noundef %3) #7
  store i8* null, i8** %data, align 8, !tbaa !22
  %inc = add nuw nsw i64 %at.013, 1
  %exitcond.not = icmp eq i64 %inc, %0
  br i1 %exitcond.not, label %for.cond.cleanup, label %for.body, !llvm.loop !23
}

; Function Attrs: nounwind
define %struct.Stream* @tw_export_stream_open(%struct.Handle* noundef %handle) local_unnamed_addr #0 {
entry:
  %0 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 8), align 8, !tbaa !24
  %1 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 10), align 8, !tbaa !21
  %mul.i = shl nsw i64 %1, 3
  %add.i = add i64 %mul.i, 8
  %mul = mul i64 %add.i, %0
  %add = add i64 %mul, 16
  %call1 = call i8* @calloc(i64 noundef 1, i64 noundef %add) #7
  %tobool.not = icmp eq i8* %call1, null
  br i1 %tobool.not, label %if.end, label %if.then

if.then:                                          ; preds = %entry
  %add.ptr = getelementptr inbounds i8, i8* %call1, i64 16
  %.compoundliteral.sroa.0.0..sroa_idx = bitcast i8* %call1 to %struct.Handle**
  store %struct.Handle* %handle, %struct.Handle** %.compoundliteral.sroa.0.0..sroa_idx, align 8, !tbaa.struct !25
  %.compoundliteral.sroa.2.0..sroa_idx3 = getelementptr inbounds i8, i8* %call1, i64 8
  %2 = bitcast i8* %.compoundliteral.sroa.2.0..sroa_idx3 to i8**
  store i8* %add.ptr, i8** %2, align 8, !tbaa.struct !26
  br label %if.end

if.end:                                           ; preds = %if.then, %entry
  %3 = bitcast i8* %call1 to %struct.Stream*
  ret %struct.Stream* %3
}

; Function Attrs: argmemonly mustprogress nofree nounwind willreturn
declare void @llvm.memcpy.p0i8.p0i8.i64(i8* noalias nocapture writeonly, i8* noalias nocapture readonly, i64, i1 immarg) #3

; Function Attrs: nounwind
define void @tw_export_stream_reset(%struct.Stream* nocapture noundef readonly %stream) local_unnamed_addr #0 {
entry:
  %0 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 8), align 8, !tbaa !24
  %cmp13 = icmp sgt i64 %0, 0
  br i1 %cmp13, label %for.body.lr.ph, label %for.cond.cleanup

for.body.lr.ph:                                   ; preds = %entry
  %held = getelementptr inbounds %struct.Stream, %struct.Stream* %stream, i64 0, i32 1
  %1 = bitcast %struct.Tensor** %held to i8**
  %2 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 10), align 8, !tbaa !21
  %mul = shl nsw i64 %2, 3
  %add = add i64 %mul, 8
  br label %for.body

for.cond.cleanup:                                 ; preds = %for.body, %entry
  ret void

for.body:                                         ; preds = %for.body.lr.ph, %for.body
  %at.014 = phi i64 [ 0, %for.body.lr.ph ], [ %inc, %for.body ]
  %3 = load i8*, i8** %1, align 8, !tbaa !27
  %mul1 = mul i64 %add, %at.014
  %add.ptr = getelementptr inbounds i8, i8* %3, i64 %mul1
  %data = bitcast i8* %add.ptr to i8**
  %4 = load i8*, i8** %data, align 8, !tbaa !22
  call void @free(i8* noundef %4) #7
  %5 = load i8*, i8** %1, align 8, !tbaa !27
  %add.ptr6 = getelementptr inbounds i8, i8* %5, i64 %mul1
  %data7 = bitcast i8* %add.ptr6 to i8**
  store i8* null, i8** %data7, align 8, !tbaa !22
  %inc = add nuw nsw i64 %at.014, 1
  %exitcond.not = icmp eq i64 %inc, %0
  br i1 %exitcond.not, label %for.cond.cleanup, label %for.body, !llvm.loop !29
}

; Function Attrs: nounwind
define void @tw_export_stream_close(%struct.Stream* noundef %stream) local_unnamed_addr #0 {
entry:
  %tobool.not = icmp eq %struct.Stream* %stream, null
  br i1 %tobool.not, label %if.end, label %if.then

if.then:                                          ; preds = %entry
  %0 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 8), align 8, !tbaa !24
  %cmp13.i = icmp sgt i64 %0, 0
  br i1 %cmp13.i, label %for.body.lr.ph.i, label %if.end

for.body.lr.ph.i:                                 ; preds = %if.then
  %held.i = getelementptr inbounds %struct.Stream, %struct.Stream* %stream, i64 0, i32 1
  %1 = bitcast %struct.Tensor** %held.i to i8**
  %2 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 10), align 8, !tbaa !21
  %mul.i = shl nsw i64 %2, 3
  %add.i = add i64 %mul.i, 8
  br label %for.body.i

for.body.i:                                       ; preds = %for.body.i, %for.body.lr.ph.i
  %at.014.i = phi i64 [ 0, %for.body.lr.ph.i ], [ %inc.i, %for.body.i ]
  %3 = load i8*, i8** %1, align 8, !tbaa !27
  %mul1.i = mul i64 %at.014.i, %add.i
  %add.ptr.i = getelementptr inbounds i8, i8* %3, i64 %mul1.i
  %data.i = bitcast i8* %add.ptr.i to i8**
  %4 = load i8*, i8** %data.i, align 8, !tbaa !22
  call void @free(i8* noundef %4) #7
  %5 = load i8*, i8** %1, align 8, !tbaa !27
  %add.ptr6.i = getelementptr inbounds i8, i8* %5, i64 %mul1.i
  %data7.i = bitcast i8* %add.ptr6.i to i8**
  store i8* null, i8** %data7.i, align 8, !tbaa !22
  %inc.i = add nuw nsw i64 %at.014.i, 1
  %exitcond.not.i = icmp eq i64 %inc.i, %0
  br i1 %exitcond.not.i, label %if.end, label %for.body.i, !llvm.loop !29

if.end:                                           ; preds = %for.body.i, %if.then, %entry
  %6 = bitcast %struct.Stream* %stream to i8*
  call void @free(i8* noundef %6) #7
  ret void
}

; Function Attrs: nounwind
define i32 @tw_export_stream_run(%struct.Stream* nocapture noundef readonly %stream, %struct.Tensor* nocapture noundef readonly %inputs, %struct.Tensor* nocapture noundef %outputs, i8* noundef %error) local_unnamed_addr #0 {
entry:
  %0 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 10), align 8, !tbaa !21
  %mul.i = shl nsw i64 %0, 3
  %add.i = add i64 %mul.i, 8
  %1 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 6), align 8, !tbaa !30
  %mul = mul i64 %add.i, %1
  %div = lshr exact i64 %mul, 3
  %add = add nuw nsw i64 %div, 1
  %vla = alloca i64, i64 %add, align 16
  %2 = bitcast i64* %vla to i8*
  %3 = bitcast %struct.Tensor* %inputs to i8*
  call void @llvm.memcpy.p0i8.p0i8.i64(i8* nonnull align 16 %2, i8* align 8 %3, i64 %mul, i1 false)
  %4 = bitcast i64* %vla to %struct.Tensor*
  %5 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 8), align 8, !tbaa !24
  %cmp122 = icmp sgt i64 %5, 0
  br i1 %cmp122, label %for.body.lr.ph, label %for.cond.cleanup

for.body.lr.ph:                                   ; preds = %entry
  %6 = load i8*, i8** bitcast (%struct.State** getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 5) to i8**), align 8, !tbaa !31
  %add3 = add i64 %mul.i, 16
  %held = getelementptr inbounds %struct.Stream, %struct.Stream* %stream, i64 0, i32 1
  %7 = bitcast %struct.Tensor** %held to i8**
  %8 = load i8*, i8** bitcast (%struct.anon* @tw_model to i8**), align 8
  %add.i119 = add i64 %mul.i, 32
  %add.ptr768.i = getelementptr inbounds %struct.Tensor, %struct.Tensor* %inputs, i64 1
  %add.ptr7.i = bitcast %struct.Tensor* %add.ptr768.i to i8*
  br label %for.body

for.cond.cleanup:                                 ; preds = %if.end, %entry
  %status.0.lcssa = phi i32 [ 0, %entry ], [ %status.1, %if.end ]
  %9 = bitcast %struct.Tensor* %outputs to i8*
  %10 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 7), align 8, !tbaa !20
  %mul14 = mul i64 %10, %add.i
  call void @llvm.memset.p0i8.i64(i8* align 8 %9, i8 0, i64 %mul14, i1 false)
  %tobool15.not = icmp eq i32 %status.0.lcssa, 0
  br i1 %tobool15.not, label %if.else, label %if.then16

for.body:                                         ; preds = %for.body.lr.ph, %if.end
  %status.0124 = phi i32 [ 0, %for.body.lr.ph ], [ %status.1, %if.end ]
  %at.0123 = phi i64 [ 0, %for.body.lr.ph ], [ %inc, %if.end ]
  %mul4 = mul i64 %at.0123, %add3
  %add.ptr = getelementptr inbounds i8, i8* %6, i64 %mul4
  %input = bitcast i8* %add.ptr to i64*
  %11 = load i64, i64* %input, align 8, !tbaa !12
  %mul7 = mul i64 %11, %add.i
  %add.ptr8 = getelementptr inbounds i8, i8* %2, i64 %mul7
  %12 = load i8*, i8** %7, align 8, !tbaa !27
  %mul11 = mul i64 %at.0123, %add.i
  %add.ptr12 = getelementptr inbounds i8, i8* %12, i64 %mul11
  call void @llvm.memcpy.p0i8.p0i8.i64(i8* nonnull align 8 %add.ptr8, i8* align 8 %add.ptr12, i64 %add.i, i1 false)
  %data = bitcast i8* %add.ptr8 to i8**
  %13 = load i8*, i8** %data, align 8, !tbaa !22
  %tobool.not = icmp eq i8* %13, null
  br i1 %tobool.not, label %land.lhs.true, label %if.end

land.lhs.true:                                    ; preds = %for.body
  %14 = bitcast i8* %add.ptr8 to %struct.Tensor*
  %15 = bitcast i8* %add.ptr to %struct.State*
  %input.i = bitcast i8* %add.ptr to i64*
  %16 = load i64, i64* %input.i, align 8, !tbaa !12
  %mul1.i = mul i64 %16, %add.i119
  %add.ptr.i = getelementptr inbounds i8, i8* %8, i64 %mul1.i
  %item_size.i = getelementptr inbounds i8, i8* %add.ptr.i, i64 16
  %17 = bitcast i8* %item_size.i to i64*
  %18 = load i64, i64* %17, align 8, !tbaa !12
  %rank2.i = getelementptr inbounds i8, i8* %add.ptr.i, i64 24
  %19 = bitcast i8* %rank2.i to i64*
  %20 = load i64, i64* %19, align 8, !tbaa !12
  %cmp58.i = icmp sgt i64 %20, 0
  br i1 %cmp58.i, label %for.body.i, label %cleanup21.i

for.cond.i:                                       ; preds = %cond.end.i
  %21 = extractvalue { i64, i1 } %25, 0
  %cmp.i = icmp slt i64 %inc.i, %20
  %exitcond.not = icmp eq i64 %inc.i, %20
  br i1 %exitcond.not, label %cleanup21.i.loopexit, label %for.body.i, !llvm.loop !32

for.body.i:                                       ; preds = %land.lhs.true, %for.cond.i
  %cmp61.i = phi i1 [ %cmp.i, %for.cond.i ], [ true, %land.lhs.true ]
  %dim.060.i = phi i64 [ %inc.i, %for.cond.i ], [ 0, %land.lhs.true ]
  %bytes.059.i = phi i64 [ %21, %for.cond.i ], [ %18, %land.lhs.true ]
  %arrayidx.i = getelementptr inbounds %struct.State, %struct.State* %15, i64 0, i32 2, i64 %dim.060.i
  %22 = load i64, i64* %arrayidx.i, align 8, !tbaa !12
  %cmp3.i = icmp slt i64 %22, 0
  br i1 %cmp3.i, label %cond.true.i, label %cond.end.i

cond.true.i:                                      ; preds = %for.body.i
  %neg.i = xor i64 %22, -1
  %div.i = udiv i64 %neg.i, %0
  %mul6.i = mul i64 %div.i, %add.i
  %shape.i = getelementptr inbounds i8, i8* %add.ptr7.i, i64 %mul6.i
  %23 = bitcast i8* %shape.i to [0 x i64]*
  %rem.i = urem i64 %neg.i, %0
  %arrayidx9.i = getelementptr inbounds [0 x i64], [0 x i64]* %23, i64 0, i64 %rem.i
  %24 = load i64, i64* %arrayidx9.i, align 8, !tbaa !12
  br label %cond.end.i

cond.end.i:                                       ; preds = %cond.true.i, %for.body.i
  %cond.i = phi i64 [ %24, %cond.true.i ], [ %22, %for.body.i ]
  %arrayidx11.i = getelementptr inbounds %struct.Tensor, %struct.Tensor* %14, i64 0, i32 1, i64 %dim.060.i
  store i64 %cond.i, i64* %arrayidx11.i, align 8, !tbaa !12
  %cmp14.i = icmp sgt i64 %cond.i, 0
  %spec.select.i = select i1 %cmp14.i, i64 %cond.i, i64 0
  %25 = call { i64, i1 } @llvm.umul.with.overflow.i64(i64 %spec.select.i, i64 %bytes.059.i) #8
  %26 = extractvalue { i64, i1 } %25, 1
  %inc.i = add nuw nsw i64 %dim.060.i, 1
  br i1 %26, label %cleanup21.i.loopexit, label %for.cond.i

cleanup21.i.loopexit:                             ; preds = %for.cond.i, %cond.end.i
  %cmp.lcssa.i.ph = phi i1 [ %cmp61.i, %cond.end.i ], [ %cmp.i, %for.cond.i ]
  %27 = extractvalue { i64, i1 } %25, 0
  br label %cleanup21.i

cleanup21.i:                                      ; preds = %cleanup21.i.loopexit, %land.lhs.true
  %cmp.lcssa.i = phi i1 [ %cmp58.i, %land.lhs.true ], [ %cmp.lcssa.i.ph, %cleanup21.i.loopexit ]
  %bytes.1.i = phi i64 [ %18, %land.lhs.true ], [ %27, %cleanup21.i.loopexit ]
  br i1 %cmp.lcssa.i, label %begin.exit, label %for.end.i

for.end.i:                                        ; preds = %cleanup21.i
  %cmp23.i = icmp ugt i64 %bytes.1.i, 1
  %cond27.i = select i1 %cmp23.i, i64 %bytes.1.i, i64 1
  %call.i = call i8* @calloc(i64 noundef %cond27.i, i64 noundef 1) #7
  %data.i = bitcast i8* %add.ptr8 to i8**
  store i8* %call.i, i8** %data.i, align 8, !tbaa !22
  %tobool.i = icmp ne i8* %call.i, null
  br label %begin.exit

begin.exit:                                       ; preds = %cleanup21.i, %for.end.i
  %retval.3.i = phi i1 [ %tobool.i, %for.end.i ], [ false, %cleanup21.i ]
  %spec.select = select i1 %retval.3.i, i32 %status.0124, i32 1
  br label %if.end

if.end:                                           ; preds = %begin.exit, %for.body
  %status.1 = phi i32 [ %status.0124, %for.body ], [ %spec.select, %begin.exit ]
  %inc = add nuw nsw i64 %at.0123, 1
  %exitcond128.not = icmp eq i64 %inc, %5
  br i1 %exitcond128.not, label %for.cond.cleanup, label %for.body, !llvm.loop !33

if.then16:                                        ; preds = %for.cond.cleanup
  %tobool17.not = icmp eq i8* %error, null
  %28 = select i1 %tobool17.not, i64 0, i64 512
  %call18 = call i32 (i8*, i64, i8*, ...) @snprintf(i8* noundef %error, i64 noundef %28, i8* noundef getelementptr inbounds ([27 x i8], [27 x i8]* @.str.3, i64 0, i64 0)) #7
  br label %if.end20

if.else:                                          ; preds = %for.cond.cleanup
  %handle = getelementptr inbounds %struct.Stream, %struct.Stream* %stream, i64 0, i32 0
  %29 = load %struct.Handle*, %struct.Handle** %handle, align 8, !tbaa !34
  %call19 = call fastcc i32 @run(%struct.Handle* noundef %29, %struct.Tensor* noundef nonnull %4, %struct.Tensor* noundef %outputs, i8* noundef %error) #9
  br label %if.end20

if.end20:                                         ; preds = %if.else, %if.then16
  %status.2 = phi i32 [ 1, %if.then16 ], [ %call19, %if.else ]
  %cmp23126 = icmp sgt i64 %5, 0
  br i1 %cmp23126, label %for.body26.lr.ph, label %for.cond.cleanup25

for.body26.lr.ph:                                 ; preds = %if.end20
  %30 = load i8*, i8** bitcast (%struct.State** getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 5) to i8**), align 8, !tbaa !31
  %add29 = add i64 %mul.i, 16
  %held33 = getelementptr inbounds %struct.Stream, %struct.Stream* %stream, i64 0, i32 1
  %31 = bitcast %struct.Tensor** %held33 to i8**
  %tobool47.not = icmp eq i32 %status.2, 0
  br label %for.body26

for.cond.cleanup25:                               ; preds = %cleanup, %if.end20
  ret i32 %status.2

for.body26:                                       ; preds = %for.body26.lr.ph, %cleanup
  %at21.0127 = phi i64 [ 0, %for.body26.lr.ph ], [ %inc68, %cleanup ]
  %mul30 = mul i64 %at21.0127, %add29
  %add.ptr31 = getelementptr inbounds i8, i8* %30, i64 %mul30
  %32 = load i8*, i8** %31, align 8, !tbaa !27
  %mul36 = mul i64 %at21.0127, %add.i
  %add.ptr37 = getelementptr inbounds i8, i8* %32, i64 %mul36
  %input38 = bitcast i8* %add.ptr31 to i64*
  %33 = load i64, i64* %input38, align 8, !tbaa !12
  %mul41 = mul i64 %33, %add.i
  %add.ptr42 = getelementptr inbounds i8, i8* %2, i64 %mul41
  %output = getelementptr inbounds i8, i8* %add.ptr31, i64 8
  %34 = bitcast i8* %output to i64*
  %35 = load i64, i64* %34, align 8, !tbaa !12
  %mul45 = mul i64 %35, %add.i
  %add.ptr46 = getelementptr inbounds i8, i8* %9, i64 %mul45
  br i1 %tobool47.not, label %cond.false, label %cond.true

cond.true:                                        ; preds = %for.body26
  %data48 = bitcast i8* %add.ptr37 to i8**
  %36 = load i8*, i8** %data48, align 8, !tbaa !22
  %tobool49.not = icmp eq i8* %36, null
  br i1 %tobool49.not, label %if.then52, label %if.end54

cond.false:                                       ; preds = %for.body26
  %data50 = bitcast i8* %add.ptr46 to i8**
  %37 = load i8*, i8** %data50, align 8, !tbaa !22
  %tobool51.not = icmp eq i8* %37, null
  br i1 %tobool51.not, label %if.end54, label %if.then52

if.then52:                                        ; preds = %cond.false, %cond.true
  %data53 = bitcast i8* %add.ptr42 to i8**
  %38 = load i8*, i8** %data53, align 8, !tbaa !22
  call void @free(i8* noundef %38) #7
  br label %if.end54

if.end54:                                         ; preds = %if.then52, %cond.false, %cond.true
  br i1 %tobool47.not, label %if.end57, label %cleanup

if.end57:                                         ; preds = %if.end54
  %data58 = bitcast i8* %add.ptr46 to i8**
  %39 = load i8*, i8** %data58, align 8, !tbaa !22
  %tobool59.not = icmp eq i8* %39, null
  br i1 %tobool59.not, label %if.then60, label %if.end63

if.then60:                                        ; preds = %if.end57
  %data61 = bitcast i8* %add.ptr42 to i8**
  %40 = load i8*, i8** %data61, align 8, !tbaa !22
  store i8* %40, i8** %data58, align 8, !tbaa !22
  br label %if.end63

if.end63:                                         ; preds = %if.then60, %if.end57
  call void @llvm.memcpy.p0i8.p0i8.i64(i8* align 8 %add.ptr37, i8* align 8 %add.ptr46, i64 %add.i, i1 false)
  call void @llvm.memset.p0i8.i64(i8* align 8 %add.ptr46, i8 0, i64 %add.i, i1 false)
  br label %cleanup

cleanup:                                          ; preds = %if.end54, %if.end63
  %inc68 = add nuw nsw i64 %at21.0127, 1
  %exitcond129.not = icmp eq i64 %inc68, %5
  br i1 %exitcond129.not, label %for.cond.cleanup25, label %for.body26, !llvm.loop !35
}

; Function Attrs: argmemonly mustprogress nofree nounwind willreturn writeonly
declare void @llvm.memset.p0i8.i64(i8* nocapture writeonly, i8, i64, i1 immarg) #4

; Function Attrs: nounwind
define internal fastcc i32 @run(%struct.Handle* nocapture noundef %handle, %struct.Tensor* nocapture noundef readonly %inputs, %struct.Tensor* nocapture noundef %outputs, i8* noundef %error) unnamed_addr #0 {
entry:
  %cause.i = alloca [544 x i8], align 16
  %0 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 6), align 8, !tbaa !30
  %add = add nsw i64 %0, 1
  %1 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 7), align 8, !tbaa !20
  %add1 = add nsw i64 %add, %1
  %vla = alloca i8*, i64 %add1, align 16
  %2 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 9), align 8, !tbaa !36
  %add2 = add nsw i64 %2, 1
  %vla3 = alloca i64, i64 %add2, align 16
  %3 = bitcast i8** %vla to i8*
  %4 = shl nuw i64 %add1, 3
  call void @llvm.memset.p0i8.i64(i8* nonnull align 16 %3, i8 0, i64 %4, i1 false)
  %5 = bitcast i64* %vla3 to i8*
  %6 = shl nuw i64 %add2, 3
  call void @llvm.memset.p0i8.i64(i8* nonnull align 16 %5, i8 0, i64 %6, i1 false)
  %cmp48.i = icmp sgt i64 %0, 0
  br i1 %cmp48.i, label %for.body.lr.ph.i, label %for.cond4.preheader.i

for.body.lr.ph.i:                                 ; preds = %entry
  %7 = load i8*, i8** bitcast (%struct.anon* @tw_model to i8**), align 8, !tbaa !37
  %8 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 10), align 8, !tbaa !21
  %mul.i = shl nsw i64 %8, 3
  %add.i = add i64 %mul.i, 32
  %add.ptr.i = getelementptr inbounds i8, i8* %7, i64 24
  br label %for.body.i

for.cond4.preheader.i:                            ; preds = %for.body.i, %entry
  %sizes.addr.0.lcssa.i = phi i64* [ %vla3, %entry ], [ %add.ptr2.i, %for.body.i ]
  %cmp556.i = icmp sgt i64 %1, 0
  br i1 %cmp556.i, label %for.body7.lr.ph.i, label %give_outputs.exit

for.body7.lr.ph.i:                                ; preds = %for.cond4.preheader.i
  %9 = bitcast %struct.Tensor* %outputs to i8*
  %10 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 10), align 8, !tbaa !21
  %mul10.i = shl nsw i64 %10, 3
  %add11.i = add i64 %mul10.i, 8
  %11 = load i8*, i8** bitcast (%struct.Port** getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 1) to i8**), align 8, !tbaa !38
  %add16.i = add i64 %mul10.i, 32
  %add.ptr18.i = getelementptr inbounds i8, i8* %11, i64 24
  br label %for.body7.i

for.body.i:                                       ; preds = %for.body.i, %for.body.lr.ph.i
  %at.050.i = phi i64 [ 0, %for.body.lr.ph.i ], [ %inc.i, %for.body.i ]
  %sizes.addr.049.i = phi i64* [ %vla3, %for.body.lr.ph.i ], [ %add.ptr2.i, %for.body.i ]
  %mul1.i = mul i64 %at.050.i, %add.i
  %rank.i = getelementptr inbounds i8, i8* %add.ptr.i, i64 %mul1.i
  %12 = bitcast i8* %rank.i to i64*
  %13 = load i64, i64* %12, align 8, !tbaa !12
  %add.ptr2.i = getelementptr inbounds i64, i64* %sizes.addr.049.i, i64 %13
  %inc.i = add nuw nsw i64 %at.050.i, 1
  %exitcond.not.i = icmp eq i64 %inc.i, %0
  br i1 %exitcond.not.i, label %for.cond4.preheader.i, label %for.body.i, !llvm.loop !39

for.body7.i:                                      ; preds = %for.cond.cleanup21.i, %for.body7.lr.ph.i
  %at3.058.i = phi i64 [ 0, %for.body7.lr.ph.i ], [ %add8.i, %for.cond.cleanup21.i ]
  %sizes.addr.157.i = phi i64* [ %sizes.addr.0.lcssa.i, %for.body7.lr.ph.i ], [ %sizes.addr.2.lcssa.i, %for.cond.cleanup21.i ]
  %add8.i = add nuw nsw i64 %at3.058.i, 1
  %add9.i = add i64 %add8.i, %0
  %arrayidx.i = getelementptr inbounds i8*, i8** %vla, i64 %add9.i
  %14 = load i8*, i8** %arrayidx.i, align 8, !tbaa !22
  %mul12.i = mul i64 %at3.058.i, %add11.i
  %add.ptr13.i = getelementptr inbounds i8, i8* %9, i64 %mul12.i
  %data.i = bitcast i8* %add.ptr13.i to i8**
  store i8* %14, i8** %data.i, align 8, !tbaa !22
  %mul17.i = mul i64 %at3.058.i, %add16.i
  %rank19.i = getelementptr inbounds i8, i8* %add.ptr18.i, i64 %mul17.i
  %15 = bitcast i8* %rank19.i to i64*
  %16 = load i64, i64* %15, align 8, !tbaa !12
  %cmp2052.i = icmp sgt i64 %16, 0
  br i1 %cmp2052.i, label %for.body22.lr.ph.i, label %for.cond.cleanup21.i

for.body22.lr.ph.i:                               ; preds = %for.body7.i
  %shape.i = getelementptr inbounds i8, i8* %add.ptr13.i, i64 8
  %17 = bitcast i8* %shape.i to [0 x i64]*
  br label %for.body22.i

for.cond.cleanup21.i:                             ; preds = %for.body22.i, %for.body7.i
  %sizes.addr.2.lcssa.i = phi i64* [ %sizes.addr.157.i, %for.body7.i ], [ %incdec.ptr.i, %for.body22.i ]
  %exitcond59.not.i = icmp eq i64 %add8.i, %1
  br i1 %exitcond59.not.i, label %give_outputs.exit, label %for.body7.i, !llvm.loop !40

for.body22.i:                                     ; preds = %for.body22.i, %for.body22.lr.ph.i
  %dim.054.i = phi i64 [ 0, %for.body22.lr.ph.i ], [ %inc29.i, %for.body22.i ]
  %sizes.addr.253.i = phi i64* [ %sizes.addr.157.i, %for.body22.lr.ph.i ], [ %incdec.ptr.i, %for.body22.i ]
  %incdec.ptr.i = getelementptr inbounds i64, i64* %sizes.addr.253.i, i64 1
  %18 = load i64, i64* %sizes.addr.253.i, align 8, !tbaa !12
  %arrayidx27.i = getelementptr inbounds [0 x i64], [0 x i64]* %17, i64 0, i64 %dim.054.i
  store i64 %18, i64* %arrayidx27.i, align 8, !tbaa !12
  %inc29.i = add nuw nsw i64 %dim.054.i, 1
  %19 = load i64, i64* %15, align 8, !tbaa !12
  %cmp20.i = icmp slt i64 %inc29.i, %19
  br i1 %cmp20.i, label %for.body22.i, label %for.cond.cleanup21.i, !llvm.loop !41

give_outputs.exit:                                ; preds = %for.cond.cleanup21.i, %for.cond4.preheader.i
  %20 = load i8*, i8** bitcast (%struct.anon* @tw_model to i8**), align 8
  %21 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 10), align 8
  %mul.i54 = shl nsw i64 %21, 3
  %add.i55 = add i64 %mul.i54, 32
  %22 = bitcast %struct.Tensor* %inputs to i8*
  %add3.i = add i64 %mul.i54, 8
  %smax.i = call i64 @llvm.smax.i64(i64 %0, i64 0) #8
  br label %for.cond.i

for.cond.i:                                       ; preds = %cleanup23.i, %give_outputs.exit
  %at.0.i = phi i64 [ 0, %give_outputs.exit ], [ %add6.i, %cleanup23.i ]
  %sizes.addr.0.i = phi i64* [ %vla3, %give_outputs.exit ], [ %sizes.addr.2.i, %cleanup23.i ]
  %retval.0.i = phi i64 [ undef, %give_outputs.exit ], [ %retval.3.i, %cleanup23.i ]
  %exitcond.not.i56 = icmp eq i64 %at.0.i, %smax.i
  br i1 %exitcond.not.i56, label %take_inputs.exit, label %for.body.i62

for.body.i62:                                     ; preds = %for.cond.i
  %mul1.i57 = mul i64 %at.0.i, %add.i55
  %add.ptr.i58 = getelementptr inbounds i8, i8* %20, i64 %mul1.i57
  %mul4.i = mul i64 %at.0.i, %add3.i
  %add.ptr5.i = getelementptr inbounds i8, i8* %22, i64 %mul4.i
  %data.i59 = bitcast i8* %add.ptr5.i to i8**
  %23 = load i8*, i8** %data.i59, align 8, !tbaa !22
  %add6.i = add nuw i64 %at.0.i, 1
  %arrayidx.i60 = getelementptr inbounds i8*, i8** %vla, i64 %add6.i
  store i8* %23, i8** %arrayidx.i60, align 8, !tbaa !22
  %rank.i61 = getelementptr inbounds i8, i8* %add.ptr.i58, i64 24
  %24 = bitcast i8* %rank.i61 to i64*
  %25 = load i64, i64* %24, align 8, !tbaa !12
  %cmp856.i = icmp sgt i64 %25, 0
  br i1 %cmp856.i, label %for.body10.lr.ph.i, label %cleanup23.i

for.body10.lr.ph.i:                               ; preds = %for.body.i62
  %shape.i63 = getelementptr inbounds i8, i8* %add.ptr5.i, i64 8
  %26 = bitcast i8* %shape.i63 to [0 x i64]*
  %shape16.i = getelementptr inbounds i8, i8* %add.ptr.i58, i64 32
  %27 = bitcast i8* %shape16.i to [0 x i64]*
  br label %for.body10.i

for.cond7.i:                                      ; preds = %cleanup.i
  %28 = load i64, i64* %24, align 8, !tbaa !12
  %cmp8.i = icmp slt i64 %inc.i66, %28
  br i1 %cmp8.i, label %for.body10.i, label %cleanup23.i, !llvm.loop !42

for.body10.i:                                     ; preds = %for.cond7.i, %for.body10.lr.ph.i
  %cmp860.i = phi i1 [ true, %for.body10.lr.ph.i ], [ %cmp8.i, %for.cond7.i ]
  %retval.159.i = phi i64 [ %retval.0.i, %for.body10.lr.ph.i ], [ %retval.2.i, %for.cond7.i ]
  %dim.058.i = phi i64 [ 0, %for.body10.lr.ph.i ], [ %inc.i66, %for.cond7.i ]
  %sizes.addr.157.i64 = phi i64* [ %sizes.addr.0.i, %for.body10.lr.ph.i ], [ %incdec.ptr.i65, %for.cond7.i ]
  %arrayidx15.i = getelementptr inbounds [0 x i64], [0 x i64]* %26, i64 0, i64 %dim.058.i
  %29 = load i64, i64* %arrayidx15.i, align 8, !tbaa !12
  %incdec.ptr.i65 = getelementptr inbounds i64, i64* %sizes.addr.157.i64, i64 1
  store i64 %29, i64* %sizes.addr.157.i64, align 8, !tbaa !12
  %arrayidx17.i = getelementptr inbounds [0 x i64], [0 x i64]* %27, i64 0, i64 %dim.058.i
  %30 = load i64, i64* %arrayidx17.i, align 8, !tbaa !12
  %cmp18.i = icmp slt i64 %30, 0
  br i1 %cmp18.i, label %cond.true.i, label %cond.false.i

cond.true.i:                                      ; preds = %for.body10.i
  %cmp19.i = icmp slt i64 %29, 0
  br i1 %cmp19.i, label %cleanup.i, label %if.end.i

cond.false.i:                                     ; preds = %for.body10.i
  %cmp22.not.i = icmp eq i64 %29, %30
  br i1 %cmp22.not.i, label %if.end.i, label %cleanup.i

if.end.i:                                         ; preds = %cond.false.i, %cond.true.i
  br label %cleanup.i

cleanup.i:                                        ; preds = %if.end.i, %cond.false.i, %cond.true.i
  %cond34.i = phi i1 [ true, %if.end.i ], [ false, %cond.false.i ], [ false, %cond.true.i ]
  %retval.2.i = phi i64 [ %retval.159.i, %if.end.i ], [ %at.0.i, %cond.false.i ], [ %at.0.i, %cond.true.i ]
  %inc.i66 = add nuw nsw i64 %dim.058.i, 1
  br i1 %cond34.i, label %for.cond7.i, label %cleanup23.i

cleanup23.i:                                      ; preds = %cleanup.i, %for.cond7.i, %for.body.i62
  %cmp8.lcssa.i = phi i1 [ %cmp856.i, %for.body.i62 ], [ %cmp860.i, %cleanup.i ], [ %cmp8.i, %for.cond7.i ]
  %spec.store.select.i = phi i32 [ 0, %for.body.i62 ], [ 1, %cleanup.i ], [ 0, %for.cond7.i ]
  %sizes.addr.2.i = phi i64* [ %sizes.addr.0.i, %for.body.i62 ], [ %incdec.ptr.i65, %for.cond7.i ], [ %incdec.ptr.i65, %cleanup.i ]
  %retval.3.i = phi i64 [ %retval.0.i, %for.body.i62 ], [ %retval.2.i, %for.cond7.i ], [ %retval.2.i, %cleanup.i ]
  br i1 %cmp8.lcssa.i, label %take_inputs.exit, label %for.cond.i, !llvm.loop !43

take_inputs.exit:                                 ; preds = %for.cond.i, %cleanup23.i
  %cleanup.dest.slot.2.i = phi i32 [ %spec.store.select.i, %cleanup23.i ], [ 2, %for.cond.i ]
  %retval.4.i = phi i64 [ %retval.3.i, %cleanup23.i ], [ %retval.0.i, %for.cond.i ]
  %switch.i = icmp eq i32 %cleanup.dest.slot.2.i, 2
  %spec.select.i = select i1 %switch.i, i64 -1, i64 %retval.4.i
  %cmp = icmp sgt i64 %spec.select.i, -1
  br i1 %cmp, label %if.then, label %if.end

if.then:                                          ; preds = %take_inputs.exit
  %tobool.not = icmp eq i8* %error, null
  %31 = select i1 %tobool.not, i64 0, i64 512
  %32 = load i8**, i8*** getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 2), align 8, !tbaa !44
  %arrayidx = getelementptr inbounds i8*, i8** %32, i64 %spec.select.i
  %33 = load i8*, i8** %arrayidx, align 8, !tbaa !22
  %call4 = call i32 (i8*, i64, i8*, ...) @snprintf(i8* noundef %error, i64 noundef %31, i8* noundef getelementptr inbounds ([3 x i8], [3 x i8]* @.str.4, i64 0, i64 0), i8* noundef %33) #7
  br label %cleanup27

if.end:                                           ; preds = %take_inputs.exit
  %spare = getelementptr inbounds %struct.Handle, %struct.Handle* %handle, i64 0, i32 2
  %34 = bitcast %struct.Context** %spare to i64*
  %35 = atomicrmw xchg i64* %34, i64 0 seq_cst, align 8
  %36 = inttoptr i64 %35 to %struct.Context*
  %tobool5.not = icmp eq i64 %35, 0
  br i1 %tobool5.not, label %land.lhs.true, label %if.end13

land.lhs.true:                                    ; preds = %if.end
  %call6 = call i8* @calloc(i64 noundef 1, i64 noundef 216) #7
  %37 = bitcast i8* %call6 to %struct.Context*
  %tobool7.not = icmp eq i8* %call6, null
  br i1 %tobool7.not, label %if.then8, label %if.end13

if.then8:                                         ; preds = %land.lhs.true
  %tobool9.not = icmp eq i8* %error, null
  %38 = select i1 %tobool9.not, i64 0, i64 512
  %call12 = call i32 (i8*, i64, i8*, ...) @snprintf(i8* noundef %error, i64 noundef %38, i8* noundef getelementptr inbounds ([27 x i8], [27 x i8]* @.str.3, i64 0, i64 0)) #7
  br label %cleanup27

if.end13:                                         ; preds = %land.lhs.true, %if.end
  %context.0 = phi %struct.Context* [ %36, %if.end ], [ %37, %land.lhs.true ]
  %weights = getelementptr inbounds %struct.Handle, %struct.Handle* %handle, i64 0, i32 0
  %39 = load i8*, i8** %weights, align 8, !tbaa !9
  store i8* %39, i8** %vla, align 16, !tbaa !22
  %threads = getelementptr inbounds %struct.Handle, %struct.Handle* %handle, i64 0, i32 1
  %40 = load i64, i64* %threads, align 8, !tbaa !19
  %threads15 = getelementptr inbounds %struct.Context, %struct.Context* %context.0, i64 0, i32 1
  store i64 %40, i64* %threads15, align 8, !tbaa !45
  %41 = load %struct.Pool*, %struct.Pool** @pool, align 8, !tbaa !22
  %pool = getelementptr inbounds %struct.Context, %struct.Context* %context.0, i64 0, i32 2
  store %struct.Pool* %41, %struct.Pool** %pool, align 8, !tbaa !47
  %runs = getelementptr inbounds %struct.Handle, %struct.Handle* %handle, i64 0, i32 3
  %42 = atomicrmw add i64* %runs, i64 1 seq_cst, align 8
  %run_number = getelementptr inbounds %struct.Context, %struct.Context* %context.0, i64 0, i32 10
  store i64 %42, i64* %run_number, align 8, !tbaa !48
  %call16 = call i32 @tw_main(%struct.Context* noundef %context.0, i8** noundef nonnull %vla, i64* noundef nonnull %vla3) #7
  br i1 %cmp48.i, label %for.body.i86.preheader, label %for.cond4.preheader.i73

for.body.i86.preheader:                           ; preds = %if.end13
  %add.ptr.i81 = getelementptr inbounds i8, i8* %20, i64 24
  br label %for.body.i86

for.cond4.preheader.i73:                          ; preds = %for.body.i86, %if.end13
  %sizes.addr.0.lcssa.i71 = phi i64* [ %vla3, %if.end13 ], [ %add.ptr2.i83, %for.body.i86 ]
  br i1 %cmp556.i, label %for.body7.lr.ph.i77, label %give_outputs.exit113

for.body7.lr.ph.i77:                              ; preds = %for.cond4.preheader.i73
  %43 = bitcast %struct.Tensor* %outputs to i8*
  %44 = load i8*, i8** bitcast (%struct.Port** getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 1) to i8**), align 8, !tbaa !38
  %add.ptr18.i96 = getelementptr inbounds i8, i8* %44, i64 24
  br label %for.body7.i99

for.body.i86:                                     ; preds = %for.body.i86.preheader, %for.body.i86
  %at.050.i78 = phi i64 [ %inc.i84, %for.body.i86 ], [ 0, %for.body.i86.preheader ]
  %sizes.addr.049.i79 = phi i64* [ %add.ptr2.i83, %for.body.i86 ], [ %vla3, %for.body.i86.preheader ]
  %mul1.i80 = mul i64 %at.050.i78, %add.i55
  %rank.i82 = getelementptr inbounds i8, i8* %add.ptr.i81, i64 %mul1.i80
  %45 = bitcast i8* %rank.i82 to i64*
  %46 = load i64, i64* %45, align 8, !tbaa !12
  %add.ptr2.i83 = getelementptr inbounds i64, i64* %sizes.addr.049.i79, i64 %46
  %inc.i84 = add nuw nsw i64 %at.050.i78, 1
  %exitcond.not.i85 = icmp eq i64 %inc.i84, %0
  br i1 %exitcond.not.i85, label %for.cond4.preheader.i73, label %for.body.i86, !llvm.loop !39

for.body7.i99:                                    ; preds = %for.cond.cleanup21.i105, %for.body7.lr.ph.i77
  %at3.058.i87 = phi i64 [ 0, %for.body7.lr.ph.i77 ], [ %add8.i89, %for.cond.cleanup21.i105 ]
  %sizes.addr.157.i88 = phi i64* [ %sizes.addr.0.lcssa.i71, %for.body7.lr.ph.i77 ], [ %sizes.addr.2.lcssa.i102, %for.cond.cleanup21.i105 ]
  %add8.i89 = add nuw nsw i64 %at3.058.i87, 1
  %add9.i90 = add i64 %add8.i89, %0
  %arrayidx.i91 = getelementptr inbounds i8*, i8** %vla, i64 %add9.i90
  %47 = load i8*, i8** %arrayidx.i91, align 8, !tbaa !22
  %mul12.i92 = mul i64 %at3.058.i87, %add3.i
  %add.ptr13.i93 = getelementptr inbounds i8, i8* %43, i64 %mul12.i92
  %data.i94 = bitcast i8* %add.ptr13.i93 to i8**
  store i8* %47, i8** %data.i94, align 8, !tbaa !22
  %mul17.i95 = mul i64 %at3.058.i87, %add.i55
  %rank19.i97 = getelementptr inbounds i8, i8* %add.ptr18.i96, i64 %mul17.i95
  %48 = bitcast i8* %rank19.i97 to i64*
  %49 = load i64, i64* %48, align 8, !tbaa !12
  %cmp2052.i98 = icmp sgt i64 %49, 0
  br i1 %cmp2052.i98, label %for.body22.lr.ph.i101, label %for.cond.cleanup21.i105

for.body22.lr.ph.i101:                            ; preds = %for.body7.i99
  %shape.i100 = getelementptr inbounds i8, i8* %add.ptr13.i93, i64 8
  %50 = bitcast i8* %shape.i100 to [0 x i64]*
  br label %for.body22.i112

for.cond.cleanup21.i105:                          ; preds = %for.body22.i112, %for.body7.i99
  %sizes.addr.2.lcssa.i102 = phi i64* [ %sizes.addr.157.i88, %for.body7.i99 ], [ %incdec.ptr.i108, %for.body22.i112 ]
  %exitcond59.not.i104 = icmp eq i64 %add8.i89, %1
  br i1 %exitcond59.not.i104, label %give_outputs.exit113, label %for.body7.i99, !llvm.loop !40

for.body22.i112:                                  ; preds = %for.body22.i112, %for.body22.lr.ph.i101
  %dim.054.i106 = phi i64 [ 0, %for.body22.lr.ph.i101 ], [ %inc29.i110, %for.body22.i112 ]
  %sizes.addr.253.i107 = phi i64* [ %sizes.addr.157.i88, %for.body22.lr.ph.i101 ], [ %incdec.ptr.i108, %for.body22.i112 ]
  %incdec.ptr.i108 = getelementptr inbounds i64, i64* %sizes.addr.253.i107, i64 1
  %51 = load i64, i64* %sizes.addr.253.i107, align 8, !tbaa !12
  %arrayidx27.i109 = getelementptr inbounds [0 x i64], [0 x i64]* %50, i64 0, i64 %dim.054.i106
  store i64 %51, i64* %arrayidx27.i109, align 8, !tbaa !12
  %inc29.i110 = add nuw nsw i64 %dim.054.i106, 1
  %52 = load i64, i64* %48, align 8, !tbaa !12
  %cmp20.i111 = icmp slt i64 %inc29.i110, %52
  br i1 %cmp20.i111, label %for.body22.i112, label %for.cond.cleanup21.i105, !llvm.loop !41

give_outputs.exit113:                             ; preds = %for.cond.cleanup21.i105, %for.cond4.preheader.i73
  %tobool17 = icmp ne i32 %call16, 0
  br i1 %tobool17, label %if.then18, label %cond.false

if.then18:                                        ; preds = %give_outputs.exit113
  %53 = load %struct.Message*, %struct.Message** getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 3), align 8, !tbaa !49
  br label %while.cond.i

while.cond.i:                                     ; preds = %while.cond.i, %if.then18
  %message.0.i = phi %struct.Message* [ %53, %if.then18 ], [ %incdec.ptr.i114, %while.cond.i ]
  %number.i = getelementptr inbounds %struct.Message, %struct.Message* %message.0.i, i64 0, i32 0
  %54 = load i32, i32* %number.i, align 8, !tbaa !50
  %tobool.not.i = icmp eq i32 %54, 0
  %cmp.not.i = icmp eq i32 %54, %call16
  %or.cond.i = or i1 %tobool.not.i, %cmp.not.i
  %incdec.ptr.i114 = getelementptr inbounds %struct.Message, %struct.Message* %message.0.i, i64 1
  br i1 %or.cond.i, label %while.end.i, label %while.cond.i, !llvm.loop !52

while.end.i:                                      ; preds = %while.cond.i
  %55 = getelementptr inbounds [544 x i8], [544 x i8]* %cause.i, i64 0, i64 0
  call void @llvm.lifetime.start.p0i8(i64 544, i8* nonnull %55) #8
  %text3.i = getelementptr inbounds %struct.Message, %struct.Message* %message.0.i, i64 0, i32 1
  %56 = load i8*, i8** %text3.i, align 8, !tbaa !53
  %add.ptr.i115 = getelementptr inbounds [544 x i8], [544 x i8]* %cause.i, i64 0, i64 512
  %57 = load i8, i8* %56, align 1, !tbaa !54
  %tobool441.not.i = icmp eq i8 %57, 0
  br i1 %tobool441.not.i, label %explain.exit, label %for.body.preheader.i

for.body.preheader.i:                             ; preds = %while.end.i
  %arraydecay2.i = getelementptr inbounds %struct.Context, %struct.Context* %context.0, i64 0, i32 12, i64 0
  br label %for.body.i117

for.body.i117:                                    ; preds = %for.inc.i, %for.body.preheader.i
  %58 = phi i8 [ %60, %for.inc.i ], [ %57, %for.body.preheader.i ]
  %text.044.i = phi i8* [ %incdec.ptr16.i, %for.inc.i ], [ %56, %for.body.preheader.i ]
  %value.043.i = phi i64* [ %value.1.i, %for.inc.i ], [ %arraydecay2.i, %for.body.preheader.i ]
  %end.042.i = phi i8* [ %end.1.i, %for.inc.i ], [ %55, %for.body.preheader.i ]
  %cmp11.i = icmp eq i8 %58, 31
  br i1 %cmp11.i, label %if.then.i, label %if.else.i

if.then.i:                                        ; preds = %for.body.i117
  %incdec.ptr13.i = getelementptr inbounds i64, i64* %value.043.i, i64 1
  %59 = load i64, i64* %value.043.i, align 8, !tbaa !12
  %call.i = call i32 (i8*, i64, i8*, ...) @snprintf(i8* noundef %end.042.i, i64 noundef 32, i8* noundef getelementptr inbounds ([5 x i8], [5 x i8]* @.str.5, i64 0, i64 0), i64 noundef %59) #7
  %idx.ext.i = sext i32 %call.i to i64
  %add.ptr14.i = getelementptr inbounds i8, i8* %end.042.i, i64 %idx.ext.i
  br label %for.inc.i

if.else.i:                                        ; preds = %for.body.i117
  %incdec.ptr15.i = getelementptr inbounds i8, i8* %end.042.i, i64 1
  store i8 %58, i8* %end.042.i, align 1, !tbaa !54
  br label %for.inc.i

for.inc.i:                                        ; preds = %if.else.i, %if.then.i
  %end.1.i = phi i8* [ %add.ptr14.i, %if.then.i ], [ %incdec.ptr15.i, %if.else.i ]
  %value.1.i = phi i64* [ %incdec.ptr13.i, %if.then.i ], [ %value.043.i, %if.else.i ]
  %incdec.ptr16.i = getelementptr inbounds i8, i8* %text.044.i, i64 1
  %60 = load i8, i8* %incdec.ptr16.i, align 1, !tbaa !54
  %tobool4.i = icmp ne i8 %60, 0
  %cmp7.i = icmp ult i8* %end.1.i, %add.ptr.i115
  %61 = select i1 %tobool4.i, i1 %cmp7.i, i1 false
  br i1 %61, label %for.body.i117, label %explain.exit, !llvm.loop !55

explain.exit:                                     ; preds = %for.inc.i, %while.end.i
  %end.0.lcssa.i = phi i8* [ %55, %while.end.i ], [ %end.1.i, %for.inc.i ]
  store i8 0, i8* %end.0.lcssa.i, align 1, !tbaa !54
  %62 = load %struct.Blame**, %struct.Blame*** getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 4), align 8, !tbaa !56
  %step.i = getelementptr inbounds %struct.Context, %struct.Context* %context.0, i64 0, i32 4
  %63 = load i64, i64* %step.i, align 8, !tbaa !57
  %arrayidx.i116 = getelementptr inbounds %struct.Blame*, %struct.Blame** %62, i64 %63
  %64 = load %struct.Blame*, %struct.Blame** %arrayidx.i116, align 8, !tbaa !22
  %culprit.i = getelementptr inbounds %struct.Context, %struct.Context* %context.0, i64 0, i32 11
  %65 = load i64, i64* %culprit.i, align 8, !tbaa !58
  %tobool18.not.i = icmp eq i8* %error, null
  %66 = select i1 %tobool18.not.i, i64 0, i64 512
  %before.i = getelementptr inbounds %struct.Blame, %struct.Blame* %64, i64 %65, i32 0
  %67 = load i8*, i8** %before.i, align 8, !tbaa !34
  %after.i = getelementptr inbounds %struct.Blame, %struct.Blame* %64, i64 %65, i32 1
  %68 = load i8*, i8** %after.i, align 8, !tbaa !27
  %call21.i = call i32 (i8*, i64, i8*, ...) @snprintf(i8* noundef %error, i64 noundef %66, i8* noundef getelementptr inbounds ([7 x i8], [7 x i8]* @.str.6, i64 0, i64 0), i8* noundef %67, i8* noundef nonnull %55, i8* noundef %68) #7
  call void @llvm.lifetime.end.p0i8(i64 544, i8* nonnull %55) #8
  br i1 %cmp556.i, label %for.body.lr.ph.i120, label %cond.end

for.body.lr.ph.i120:                              ; preds = %explain.exit
  %69 = bitcast %struct.Tensor* %outputs to i8*
  br label %for.body.i126

for.body.i126:                                    ; preds = %for.body.i126, %for.body.lr.ph.i120
  %at.013.i = phi i64 [ 0, %for.body.lr.ph.i120 ], [ %inc.i124, %for.body.i126 ]
  %mul1.i121 = mul i64 %at.013.i, %add3.i
  %add.ptr.i122 = getelementptr inbounds i8, i8* %69, i64 %mul1.i121
  %data.i123 = bitcast i8* %add.ptr.i122 to i8**
  %70 = load i8*, i8** %data.i123, align 8, !tbaa !22
  call void @free(i8* noundef %70) #7
  store i8* null, i8** %data.i123, align 8, !tbaa !22
  %inc.i124 = add nuw nsw i64 %at.013.i, 1
  %exitcond.not.i125 = icmp eq i64 %inc.i124, %1
  br i1 %exitcond.not.i125, label %cond.end, label %for.body.i126, !llvm.loop !23

cond.false:                                       ; preds = %give_outputs.exit113
  %71 = ptrtoint %struct.Context* %context.0 to i64
  %72 = atomicrmw xchg i64* %34, i64 %71 seq_cst, align 8
  %73 = inttoptr i64 %72 to %struct.Context*
  br label %cond.end

cond.end:                                         ; preds = %for.body.i126, %explain.exit, %cond.false
  %cond24 = phi %struct.Context* [ %73, %cond.false ], [ %context.0, %explain.exit ], [ %context.0, %for.body.i126 ]
  %tobool.not.i127 = icmp eq %struct.Context* %cond24, null
  br i1 %tobool.not.i127, label %drop_context.exit, label %if.then.i128

if.then.i128:                                     ; preds = %cond.end
  call void @tw_clear(%struct.Context* noundef nonnull %cond24) #7
  br label %drop_context.exit

drop_context.exit:                                ; preds = %cond.end, %if.then.i128
  %74 = bitcast %struct.Context* %cond24 to i8*
  call void @free(i8* noundef %74) #7
  %conv26 = zext i1 %tobool17 to i32
  br label %cleanup27

cleanup27:                                        ; preds = %if.then8, %drop_context.exit, %if.then
  %retval.1 = phi i32 [ 1, %if.then ], [ %conv26, %drop_context.exit ], [ 1, %if.then8 ]
  ret i32 %retval.1
}

; Function Attrs: nounwind
define i32 @tw_export_run(%struct.Handle* noundef %handle, %struct.Tensor* nocapture noundef readonly %inputs, %struct.Tensor* nocapture noundef %outputs, i8* noundef %error) local_unnamed_addr #0 {
entry:
  %stream = alloca %struct.Stream, align 8
  %0 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 8), align 8, !tbaa !24
  %1 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 10), align 8, !tbaa !21
  %mul.i = shl nsw i64 %1, 3
  %add.i = add i64 %mul.i, 8
  %mul = mul i64 %add.i, %0
  %div = lshr exact i64 %mul, 3
  %add = add nuw nsw i64 %div, 1
  %vla = alloca i64, i64 %add, align 16
  %2 = bitcast %struct.Stream* %stream to i8*
  call void @llvm.lifetime.start.p0i8(i64 16, i8* nonnull %2) #8
  %handle1 = getelementptr inbounds %struct.Stream, %struct.Stream* %stream, i64 0, i32 0
  store %struct.Handle* %handle, %struct.Handle** %handle1, align 8, !tbaa !34
  %held = getelementptr inbounds %struct.Stream, %struct.Stream* %stream, i64 0, i32 1
  %3 = bitcast i64* %vla to i8*
  %4 = shl nuw i64 %add, 3
  call void @llvm.memset.p0i8.i64(i8* noundef nonnull align 16 %3, i8 0, i64 %4, i1 false)
  %5 = bitcast %struct.Tensor** %held to i64**
  store i64* %vla, i64** %5, align 8, !tbaa !27
  %call2 = call i32 @tw_export_stream_run(%struct.Stream* noundef nonnull %stream, %struct.Tensor* noundef %inputs, %struct.Tensor* noundef %outputs, i8* noundef %error) #9
  %cmp13.i = icmp sgt i64 %0, 0
  br i1 %cmp13.i, label %for.body.lr.ph.i, label %tw_export_stream_reset.exit

for.body.lr.ph.i:                                 ; preds = %entry
  %6 = bitcast %struct.Tensor** %held to i8**
  %7 = load i8*, i8** %6, align 8, !tbaa !27
  br label %for.body.i

for.body.i:                                       ; preds = %for.body.i, %for.body.lr.ph.i
  %at.014.i = phi i64 [ 0, %for.body.lr.ph.i ], [ %inc.i, %for.body.i ]
  %mul1.i = mul i64 %at.014.i, %add.i
  %add.ptr.i = getelementptr inbounds i8, i8* %7, i64 %mul1.i
  %data.i = bitcast i8* %add.ptr.i to i8**
  %8 = load i8*, i8** %data.i, align 8, !tbaa !22
  call void @free(i8* noundef %8) #7
  store i8* null, i8** %data.i, align 8, !tbaa !22
  %inc.i = add nuw nsw i64 %at.014.i, 1
  %exitcond.not.i = icmp eq i64 %inc.i, %0
  br i1 %exitcond.not.i, label %tw_export_stream_reset.exit, label %for.body.i, !llvm.loop !29

tw_export_stream_reset.exit:                      ; preds = %for.body.i, %entry
  call void @llvm.lifetime.end.p0i8(i64 16, i8* nonnull %2) #8
  ret i32 %call2
}

declare void @tw_clear(%struct.Context* noundef) local_unnamed_addr #1

declare i32 @pthread_once(%struct.Opaque* noundef, void ()* noundef) local_unnamed_addr #1

; Function Attrs: nounwind
define internal void @start_first_pool() #0 {
entry:
  %0 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 14), align 8, !tbaa !59
  %call.i = call %struct.Pool* @tw_create_pool(i64 noundef %0) #7
  store %struct.Pool* %call.i, %struct.Pool** @pool, align 8, !tbaa !22
  %call = call i32 @pthread_atfork(void ()* noundef null, void ()* noundef null, void ()* noundef nonnull @start_pool) #7
  ret void
}

; Function Attrs: nounwind
define internal void @start_pool() #0 {
entry:
  %0 = load i64, i64* getelementptr inbounds (%struct.anon, %struct.anon* @tw_model, i64 0, i32 14), align 8, !tbaa !59
  %call = call %struct.Pool* @tw_create_pool(i64 noundef %0) #7
  store %struct.Pool* %call, %struct.Pool** @pool, align 8, !tbaa !22
  ret void
}

declare i32 @pthread_atfork(void ()* noundef, void ()* noundef, void ()* noundef) local_unnamed_addr #1

declare %struct.Pool* @tw_create_pool(i64 noundef) local_unnamed_addr #1

; Function Attrs: mustprogress nofree nosync nounwind readnone speculatable willreturn
declare { i64, i1 } @llvm.umul.with.overflow.i64(i64, i64) #5

declare i32 @tw_main(%struct.Context* noundef, i8** noundef, i64* noundef) local_unnamed_addr #1

; Function Attrs: nofree nosync nounwind readnone speculatable willreturn
declare i64 @llvm.smax.i64(i64, i64) #6

attributes #0 = { nounwind "frame-pointer"="none" "min-legal-vector-width"="0" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #1 = { "frame-pointer"="none" "no-builtins" "no-trapping-math"="true" "stack-protector-buffer-size"="8" }
attributes #2 = { argmemonly mustprogress nofree nosync nounwind willreturn }
attributes #3 = { argmemonly mustprogress nofree nounwind willreturn }
attributes #4 = { argmemonly mustprogress nofree nounwind willreturn writeonly }
attributes #5 = { mustprogress nofree nosync nounwind readnone speculatable willreturn }
attributes #6 = { nofree nosync nounwind readnone speculatable willreturn }
attributes #7 = { nobuiltin nounwind "no-builtins" }
attributes #8 = { nounwind }
attributes #9 = { nobuiltin "no-builtins" }


!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 7, !"PIC Level", i32 2}
!2 = !{!"Debian clang version 14.0.6"}
!3 = !{!4, !6, i64 16}
!4 = !{!"", !5, i64 0, !8, i64 8, !6, i64 16, !6, i64 24}
!5 = !{!"any pointer", !6, i64 0}
!6 = !{!"omnipotent char", !7, i64 0}
!7 = !{!"Simple C/C++ TBAA"}
!8 = !{!"long", !6, i64 0}
!9 = !{!4, !5, i64 0}
!10 = !{!11, !8, i64 88}
!11 = !{!"", !5, i64 0, !5, i64 8, !5, i64 16, !5, i64 24, !5, i64 32, !5, i64 40, !8, i64 48, !8, i64 56, !8, i64 64, !8, i64 72, !8, i64 80, !8, i64 88, !8, i64 96, !8, i64 104, !8, i64 112}
!12 = !{!8, !8, i64 0}
!13 = distinct !{!13, !14, !15}
!14 = !{!"llvm.loop.mustprogress"}
!15 = !{!"llvm.loop.unroll.disable"}
!16 = !{!11, !8, i64 96}
!17 = !{!18, !18, i64 0}
!18 = !{!"int", !6, i64 0}
!19 = !{!4, !8, i64 8}
!20 = !{!11, !8, i64 56}
!21 = !{!11, !8, i64 80}
!22 = !{!5, !5, i64 0}
!23 = distinct !{!23, !14, !15}
!24 = !{!11, !8, i64 64}
!25 = !{i64 0, i64 8, !22, i64 8, i64 8, !22}
!26 = !{i64 0, i64 8, !22}
!27 = !{!28, !5, i64 8}
!28 = !{!"", !5, i64 0, !5, i64 8}
!29 = distinct !{!29, !14, !15}
!30 = !{!11, !8, i64 48}
!31 = !{!11, !5, i64 40}
!32 = distinct !{!32, !14, !15}
!33 = distinct !{!33, !14, !15}
!34 = !{!28, !5, i64 0}
!35 = distinct !{!35, !14, !15}
!36 = !{!11, !8, i64 72}
!37 = !{!11, !5, i64 0}
!38 = !{!11, !5, i64 8}
!39 = distinct !{!39, !14, !15}
!40 = distinct !{!40, !14, !15}
!41 = distinct !{!41, !14, !15}
!42 = distinct !{!42, !14, !15}
!43 = distinct !{!43, !14, !15}
!44 = !{!11, !5, i64 16}
!45 = !{!46, !8, i64 8}
!46 = !{!"", !6, i64 0, !8, i64 8, !5, i64 16, !5, i64 24, !8, i64 32, !5, i64 40, !8, i64 48, !5, i64 56, !8, i64 64, !5, i64 72, !8, i64 80, !8, i64 88, !6, i64 96}
!47 = !{!46, !5, i64 16}
!48 = !{!46, !8, i64 80}
!49 = !{!11, !5, i64 24}
!50 = !{!51, !18, i64 0}
!51 = !{!"", !18, i64 0, !5, i64 8}
!52 = distinct !{!52, !14, !15}
!53 = !{!51, !5, i64 8}
!54 = !{!6, !6, i64 0}
!55 = distinct !{!55, !14, !15}
!56 = !{!11, !5, i64 32}
!57 = !{!46, !8, i64 32}
!58 = !{!46, !8, i64 88}
!59 = !{!11, !8, i64 112}
