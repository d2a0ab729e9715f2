// Made by tools/make-ptx. Do not edit.
R"ptx(
.version 4.0
.target sm_50
.address_size 64
.visible .entry paint_planes(
.param .align 8 .b8 paint_planes_param_0[3944]
)
{
.reg .pred %p<26>;
.reg .b16 %rs<6>;
.reg .b32 %r<106>;
.reg .b64 %rd<86>;
mov.b64 %rd20, paint_planes_param_0;
mov.u64 %rd1, %rd20;
mov.u32 %r37, %ctaid.x;
shl.b32 %r38, %r37, 5;
mov.u32 %r39, %tid.x;
add.s32 %r40, %r38, %r39;
shl.b32 %r1, %r40, 4;
mov.u32 %r44, %ctaid.z;
mul.wide.s32 %rd21, %r44, 120;
add.s64 %rd22, %rd1, %rd21;
ld.param.u32 %r3, [%rd22+24];
setp.ge.s32 %p1, %r1, %r3;
@%p1 bra LBB0_27;
mov.u32 %r41, %ctaid.y;
shl.b32 %r42, %r41, 2;
mov.u32 %r43, %tid.y;
add.s32 %r2, %r42, %r43;
cvt.s64.s32 %rd2, %r44;
mul.lo.s64 %rd23, %rd2, 120;
add.s64 %rd24, %rd1, %rd23;
ld.param.u32 %r45, [%rd24+28];
setp.ge.s32 %p2, %r2, %r45;
@%p2 bra LBB0_27;
add.s32 %r46, %r1, 16;
min.s32 %r4, %r46, %r3;
ld.param.u64 %rd27, [%rd24];
cvta.to.global.u64 %rd3, %rd27;
mov.u64 %rd85, 0;
cvta.to.global.u64 %rd29, %rd85;
setp.eq.s64 %p3, %rd3, %rd29;
cvt.s64.s32 %rd84, %r2;
@%p3 bra LBB0_6;
ld.param.v2.u32 {%r47, %r48}, [%rd24+16];
cvt.u64.u32 %rd33, %r47;
mul.lo.s64 %rd34, %rd33, %rd84;
add.s64 %rd35, %rd3, %rd34;
cvt.s64.s32 %rd36, %r1;
add.s64 %rd4, %rd35, %rd36;
cvta.global.u64 %rd37, %rd4;
ld.param.u64 %rd38, [%rd24+8];
cvta.to.global.u64 %rd39, %rd38;
cvt.u64.u32 %rd40, %r48;
mul.lo.s64 %rd41, %rd40, %rd84;
add.s64 %rd42, %rd39, %rd41;
add.s64 %rd5, %rd42, %rd36;
cvta.global.u64 %rd43, %rd5;
sub.s32 %r5, %r4, %r1;
cvt.u64.u32 %rd44, %r5;
or.b64 %rd45, %rd37, %rd44;
or.b64 %rd46, %rd45, %rd43;
and.b64 %rd47, %rd46, 15;
setp.eq.s64 %p4, %rd47, 0;
@%p4 bra LBB0_28;
setp.lt.s32 %p5, %r5, 1;
@%p5 bra LBB0_6;
LBB0_5:
add.s64 %rd49, %rd4, %rd85;
ld.global.u8 %rs3, [%rd49];
add.s64 %rd50, %rd5, %rd85;
st.global.u8 [%rd50], %rs3;
add.s64 %rd85, %rd85, 1;
cvt.u32.u64 %r49, %rd85;
setp.lt.s32 %p6, %r49, %r5;
@%p6 bra LBB0_5;
bra.uni LBB0_6;
LBB0_28:
ld.global.v4.u32 {%r50, %r51, %r52, %r53}, [%rd4];
st.global.v4.u32 [%rd5], {%r50, %r51, %r52, %r53};
LBB0_6:
ld.param.u32 %r105, [%rd1+480];
setp.lt.s32 %p7, %r105, 1;
@%p7 bra LBB0_27;
add.s64 %rd8, %rd24, 33;
add.s32 %r7, %r2, 1;
add.s64 %rd9, %rd24, 32;
add.s64 %rd10, %rd24, 34;
add.s64 %rd11, %rd24, 8;
add.s64 %rd13, %rd24, 20;
mov.u32 %r100, 0;
bra.uni LBB0_8;
LBB0_25:
ld.param.u32 %r105, [%rd1+480];
LBB0_26:
cvt.u32.u64 %r98, %rd14;
add.s32 %r100, %r98, 1;
setp.lt.s32 %p25, %r100, %r105;
@%p25 bra LBB0_8;
bra.uni LBB0_27;
LBB0_8:
cvt.u64.u32 %rd14, %r100;
ld.param.u8 %r55, [%rd8];
shl.b32 %r11, %r7, %r55;
mul.wide.u32 %rd53, %r100, 24;
add.s64 %rd54, %rd1, %rd53;
ld.param.s16 %r12, [%rd54+498];
setp.le.s32 %p8, %r11, %r12;
@%p8 bra LBB0_26;
shl.b32 %r10, %r2, %r55;
mul.lo.s64 %rd55, %rd14, 24;
add.s64 %rd56, %rd1, %rd55;
ld.param.s16 %r13, [%rd56+502];
setp.ge.s32 %p9, %r10, %r13;
@%p9 bra LBB0_26;
ld.param.u8 %r14, [%rd9];
mov.u32 %r56, -1;
shl.b32 %r57, %r56, %r14;
not.b32 %r58, %r57;
ld.param.v2.u8 {%rs1, %rs2}, [%rd10];
cvt.u32.u16 %r15, %rs1;
cvt.u32.u16 %r59, %rs2;
shr.s32 %r60, %r1, %r59;
ld.param.s16 %r16, [%rd56+496];
shr.s32 %r61, %r16, %r14;
mul.lo.s32 %r62, %r61, %r15;
max.s32 %r101, %r60, %r62;
shr.s32 %r63, %r4, %r59;
ld.param.s16 %r18, [%rd56+500];
add.s32 %r64, %r18, %r58;
shr.s32 %r65, %r64, %r14;
mul.lo.s32 %r66, %r65, %r15;
min.s32 %r19, %r63, %r66;
setp.ge.s32 %p15, %r101, %r19;
@%p15 bra LBB0_26;
ld.param.u8 %r67, [%rd56+504];
setp.ne.s32 %p10, %r67, 0;
add.s32 %r68, %r67, %r12;
setp.ge.s32 %p11, %r10, %r68;
sub.s32 %r69, %r13, %r67;
setp.le.s32 %p12, %r11, %r69;
and.pred %p13, %p10, %p11;
and.pred %p14, %p13, %p12;
add.s32 %r70, %r16, %r58;
add.s32 %r71, %r70, %r67;
shr.s32 %r72, %r71, %r14;
mul.lo.s32 %r73, %r72, %r15;
selp.b32 %r20, %r73, 0, %p14;
sub.s32 %r74, %r18, %r67;
shr.s32 %r75, %r74, %r14;
mul.lo.s32 %r76, %r75, %r15;
selp.b32 %r21, %r76, 0, %p14;
ld.param.u64 %rd59, [%rd11];
cvta.to.global.u64 %rd60, %rd59;
ld.param.u32 %rd61, [%rd13];
mul.lo.s64 %rd62, %rd61, %rd84;
add.s64 %rd15, %rd60, %rd62;
add.s64 %rd16, %rd56, 505;
add.s64 %rd17, %rd56, 488;
add.s32 %r22, %r21, -1;
sub.s32 %r77, %r10, %r12;
max.s32 %r78, %r77, 0;
sub.s32 %r79, %r18, %r16;
mul.lo.s32 %r23, %r79, %r78;
bra.uni LBB0_12;
LBB0_23:
cvt.s64.s32 %rd82, %r101;
add.s64 %rd83, %rd15, %rd82;
st.global.u8 [%rd83], %r103;
mov.u32 %r104, %r101;
LBB0_24:
add.s32 %r101, %r104, 1;
setp.lt.s32 %p24, %r101, %r19;
@%p24 bra LBB0_12;
bra.uni LBB0_25;
LBB0_12:
setp.ge.s32 %p16, %r101, %r20;
setp.lt.s32 %p17, %r101, %r21;
and.pred %p18, %p16, %p17;
mov.u32 %r104, %r22;
@%p18 bra LBB0_24;
and.b16 %rs4, %rs1, 255;
setp.eq.s16 %p19, %rs4, 1;
mov.u32 %r102, %r101;
@%p19 bra LBB0_19;
setp.eq.s16 %p20, %rs4, 3;
@%p20 bra LBB0_17;
setp.ne.s16 %p21, %rs4, 2;
@%p21 bra LBB0_18;
shr.s32 %r102, %r101, 1;
bra.uni LBB0_19;
LBB0_17:
mul.hi.s32 %r80, %r101, 1431655766;
shr.u32 %r81, %r80, 31;
add.s32 %r102, %r80, %r81;
bra.uni LBB0_19;
LBB0_18:
shr.s32 %r102, %r101, 2;
LBB0_19:
mul.lo.s32 %r82, %r102, %r15;
sub.s32 %r83, %r101, %r82;
ld.param.u8 %r84, [%rd16];
mul.wide.u32 %rd67, %r84, 8;
add.s64 %rd68, %rd24, %rd67;
mul.wide.s32 %rd69, %r83, 2;
add.s64 %rd70, %rd68, %rd69;
ld.param.u16 %r103, [%rd70+36];
ld.param.u64 %rd19, [%rd17];
cvta.to.global.u64 %rd71, %rd19;
mov.u64 %rd72, 0;
cvta.to.global.u64 %rd73, %rd72;
setp.eq.s64 %p22, %rd71, %rd73;
@%p22 bra LBB0_21;
cvt.s64.s32 %rd18, %r83;
shl.b32 %r86, %r102, %r14;
sub.s32 %r87, %r86, %r16;
max.s32 %r88, %r87, 0;
add.s32 %r89, %r88, %r23;
shl.b64 %rd77, %rd18, 1;
add.s64 %rd78, %rd24, %rd77;
ld.param.u16 %r90, [%rd78+108];
sub.s32 %r91, %r90, %r103;
cvt.s64.s32 %rd79, %r89;
add.s64 %rd74, %rd19, %rd79;
ld.global.nc.u8 %r85, [%rd74];
mul.lo.s32 %r92, %r91, %r85;
mul.hi.s32 %r93, %r92, -2139062143;
mad.lo.s32 %r94, %r92, 1, %r93;
shr.u32 %r95, %r94, 31;
shr.s32 %r96, %r94, 7;
add.s32 %r97, %r96, %r95;
add.s32 %r103, %r97, %r103;
LBB0_21:
and.b16 %rs5, %rs2, 255;
setp.eq.s16 %p23, %rs5, 0;
@%p23 bra LBB0_23;
mul.wide.s32 %rd80, %r101, 2;
add.s64 %rd81, %rd15, %rd80;
st.global.u16 [%rd81], %r103;
mov.u32 %r104, %r101;
bra.uni LBB0_24;
LBB0_27:
ret;
}
)ptx"
