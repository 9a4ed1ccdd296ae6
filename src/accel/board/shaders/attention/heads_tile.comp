#version 450
#include "common/workgroup.glsl"
#include "attention/heads.glsl"
#include "product/tile.glsl"
