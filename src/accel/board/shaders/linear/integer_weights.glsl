// Unpacks 32 integer weights of one output. It needs panels.glsl.

// As in WeightCodes and WeightScales.
layout(constant_id = 1) const uint kCodes = 0;
layout(constant_id = 2) const uint kScales = 0;
const uint kBits4 = 0, kBits5 = 1, kBits6 = 2, kBits8 = 3, kNonlinear4 = 4, kFloat4 = 5, kTable4 = 6, kHalves = 7;
const uint kHalf = 0, kExponent = 1, kTwoLevel = 2, kTwoLevelWithMinimum = 3, kOfColumn = 4;

// A weight is its level x the scale of its half of the group - the minimum.
struct Weights {
  uvec4 low;  // levels, a signed byte each
  uvec4 high;
  vec2 scales;
  float minimum;
};

#ifdef TEXELS
layout(binding = 5) uniform utextureBuffer right_texels;
uvec4 piece_at(uint piece) { return texelFetch(right_texels, int(piece)); }
uint word_at(uint word) { return piece_at(word / 4)[word % 4]; }
#else
uvec4 piece_at(uint piece) { return weight_pieces[piece]; }
uint word_at(uint word) { return weight_words[word]; }
#endif

const uint kEachByte = 0x01010101;

// Number `index` of the fields of that many bits that start at a word.
uint field_at(uint first_word, uint index, uint bits) {
  return bitfieldExtract(word_at(first_word + index * bits / 32), int(index * bits % 32), int(bits));
}

vec4 signed_bytes(uint word) { return vec4(ivec4(word) << ivec4(24, 16, 8, 0) >> 24); }

// Scales are often subnormal, which a device may flush to zero when it converts them.
float half_value(uint bits) {
  const float magnitude = (bits & 0x7c00) == 0 ? ldexp(float(bits & 0x3ff), -24) : unpackHalf2x16(bits & 0x7fff).x;
  return (bits & 0x8000) == 0 ? magnitude : -magnitude;
}

// Replaces each of four bytes by the byte of the table that it indexes.
uint look_up(uvec4 table, uint indices) {
  const uvec4 index = uvec4(indices) >> uvec4(0, 8, 16, 24);
  const bvec4 odd_word = notEqual(index & 4, uvec4(0));
  const uvec4 words = mix(mix(table.xxxx, table.yyyy, odd_word), mix(table.zzzz, table.wwww, odd_word),
                          notEqual(index & 8, uvec4(0)));
  const uvec4 bytes = words >> 8 * (index & 3) & 255;
  return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}

// kNonlinearLevels and kFloat4Levels, as bytes.
const uvec4 kNonlinearTable = uvec4(0xbfad9881, 0xf6eaddcf, 0x26190d01, 0x71594535);
const uvec4 kFloat4Table = uvec4(0x03020100, 0x0c080604, 0xfdfeff00, 0xf4f8fafc);

void load_levels(Panels panels, uint column, uint group, out uvec4 low, out uvec4 high) {
  const uint panel = panel_start(panels, column);
  const uint lane = column % kPanelColumns;
  const uint codes = (panel + kHeaderWords) / 4 + lane;
  if (kCodes == kBits8) {
    low = piece_at(codes + 2 * group * kPanelColumns);
    high = piece_at(codes + (2 * group + 1) * kPanelColumns);
    return;
  }
  const uvec4 nibbles = piece_at(codes + group * kPanelColumns);
  uvec4 even = nibbles & 15 * kEachByte;
  uvec4 odd = nibbles >> 4 & 15 * kEachByte;
  if (kCodes >= kNonlinear4) {
    const uint choices = kCodes == kTable4 ? word_at(panel + panels.extras + (group * kPanelColumns + lane) / 4) : 0;
    [[unroll]] for (uint pair = 0; pair < 4; ++pair) {
      const uvec4 table = kCodes == kTable4 ? piece_at(choices >> 8 * pair & 255)
                                            : kCodes == kFloat4 ? kFloat4Table : kNonlinearTable;
      even[pair] = look_up(table, even[pair]);
      odd[pair] = look_up(table, odd[pair]);
    }
  } else {
    const uint planes = kCodes - kBits4;
    [[unroll]] for (uint plane = 0; plane < planes; ++plane) {
      const uvec4 bits = uvec4(word_at(panel + panels.extras + (group * planes + plane) * kPanelColumns + lane));
      even |= (bits >> uvec4(0, 2, 4, 6) & kEachByte) << 4 + plane;
      odd |= (bits >> uvec4(1, 3, 5, 7) & kEachByte) << 4 + plane;
    }
    if (kScales != kTwoLevelWithMinimum) {
      // Takes the middle code from each byte, with no borrow between them.
      const uint lift = (128 - (8 << planes)) * kEachByte;
      even = even + lift ^ 128 * kEachByte;
      odd = odd + lift ^ 128 * kEachByte;
    }
  }
  low = uvec4(even.x, odd.x, even.y, odd.y);
  high = uvec4(even.z, odd.z, even.w, odd.w);
}

Weights load_weights(Panels panels, uint column, uint group) {
  Weights weights = Weights(uvec4(0), uvec4(0), vec2(1), 0);
  load_levels(panels, column, group, weights.low, weights.high);
  const uint panel = panel_start(panels, column);
  const uint scales = panel + panels.scales;
  const uint at = group * kPanelColumns + column % kPanelColumns;
  const uint block = group / 8 * kPanelColumns + column % kPanelColumns;
  if (kScales == kHalf) {
    weights.scales = vec2(half_value(field_at(scales, at, 16)));
  } else if (kScales == kExponent) {
    weights.scales = vec2(ldexp(1.0, int(field_at(scales, at, 8)) - 128));
  } else if (kScales == kTwoLevel) {
    const vec2 own = kCodes == kBits6 ? signed_bytes(field_at(scales, at, 16)).xy
                                      : signed_bytes(field_at(scales, at, 8)).xx;
    weights.scales = half_value(field_at(panel + panels.blocks, block, 16)) * own;
  } else if (kScales == kTwoLevelWithMinimum) {
    const uint own = field_at(scales, at, 8) | field_at(panel + panels.nibbles, at, 4) << 8;
    const uint halves = word_at(panel + panels.blocks + block);
    weights.scales = vec2(half_value(halves & 0xffff) * float(own & 63));
    weights.minimum = half_value(halves >> 16) * float(own >> 6);
  }
  return weights;
}
