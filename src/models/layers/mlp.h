#pragma once

#include "models/layers/linears.h"

namespace quire::models {

struct Mlp {
  LinearId ffn_up;  // the input's norm, the projection, and the activation or gate
  LinearId ffn_down;
};

}  // namespace quire::models
