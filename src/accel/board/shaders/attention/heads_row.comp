#version 450
#define INVOCATIONS 128
#include "common/workgroup.glsl"
#include "attention/heads.glsl"
#include "product/row.glsl"
