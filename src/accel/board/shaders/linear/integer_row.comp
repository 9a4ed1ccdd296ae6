#version 450
#define INVOCATIONS 128
#define INTEGERS
#include "common/workgroup.glsl"
#include "linear/projection.glsl"
#include "linear/integer_operands.glsl"
#include "product/row.glsl"
