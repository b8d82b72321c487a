// The firmware's operators. The host reads them from the handshake, so a new one needs only a
// line here, and room in kMostOperators.
#pragma once

namespace opjoule {

constexpr unsigned kMostOperators = 76;

template <typename Resolver>
void add_operators(Resolver& resolver) {
  resolver.AddAbs();
  resolver.AddAdd();
  resolver.AddArgMax();
  resolver.AddArgMin();
  resolver.AddAssignVariable();
  resolver.AddAveragePool2D();
  resolver.AddBatchToSpaceNd();
  resolver.AddBroadcastTo();
  resolver.AddCallOnce();
  resolver.AddCast();
  resolver.AddConcatenation();
  resolver.AddConv2D();
  resolver.AddDepthToSpace();
  resolver.AddDepthwiseConv2D();
  resolver.AddDequantize();
  resolver.AddDiv();
  resolver.AddElu();
  resolver.AddExp();
  resolver.AddExpandDims();
  resolver.AddFill();
  resolver.AddFullyConnected();
  resolver.AddGather();
  resolver.AddHardSwish();
  resolver.AddL2Normalization();
  resolver.AddLeakyRelu();
  resolver.AddLog();
  resolver.AddLogSoftmax();
  resolver.AddLogistic();
  resolver.AddMaxPool2D();
  resolver.AddMaximum();
  resolver.AddMean();
  resolver.AddMinimum();
  resolver.AddMirrorPad();
  resolver.AddMul();
  resolver.AddNeg();
  resolver.AddPack();
  resolver.AddPad();
  resolver.AddPadV2();
  resolver.AddPrelu();
  resolver.AddQuantize();
  resolver.AddReadVariable();
  resolver.AddReduceMax();
  resolver.AddRelu();
  resolver.AddRelu6();
  resolver.AddReshape();
  resolver.AddResizeBilinear();
  resolver.AddResizeNearestNeighbor();
  resolver.AddRsqrt();
  resolver.AddShape();
  resolver.AddSlice();
  resolver.AddSoftmax();
  resolver.AddSpaceToBatchNd();
  resolver.AddSpaceToDepth();
  resolver.AddSplit();
  resolver.AddSplitV();
  resolver.AddSqrt();
  resolver.AddSquare();
  resolver.AddSquaredDifference();
  resolver.AddSqueeze();
  resolver.AddStridedSlice();
  resolver.AddSub();
  resolver.AddSum();
  resolver.AddSvdf();
  resolver.AddTanh();
  resolver.AddTranspose();
  resolver.AddTransposeConv();
  resolver.AddUnidirectionalSequenceLSTM();
  resolver.AddUnpack();
  resolver.AddVarHandle();
#ifndef OPJOULE_WITHOUT_BATCH_MATMUL  // the host's library has no such kernel
  resolver.AddBatchMatMul();
#endif
}

}  // namespace opjoule
