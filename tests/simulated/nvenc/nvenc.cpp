// SPDX-License-Identifier: LGPL-2.1-or-later
// A libnvidia-encode.so.1 for the simulated driver, with which nvcodec's real encoders load. It
// refuses to register memory that is not from cuMemAlloc. A picture's packet is the parameter sets,
// and then a filler unit with the word "gpu" or "cpu", for how the picture came.

#include <cuda.h>
#include <ffnvcodec/nvEncodeAPI.h>

#include <cstring>
#include <string>

extern "C" bool simulated_is_plain_memory(CUdeviceptr address);

namespace {

using namespace std::string_literals;

constexpr uint32_t longest_side = 4096;

// Of the main profile.
std::string parameter_sets() {
  return "\0\0\0\1\x67\x4d\x40\x0a\xda\x10\x99\0\0\0\1\x68\xce\x3c\x80"s;
}

// What the library hands out as a buffer of any kind.
struct Buffer {
  bool is_on_gpu = false;
  std::string bytes;
  uint64_t time = 0;
};

Buffer& buffer(void* handle) {
  return *static_cast<Buffer*>(handle);
}

NVENCSTATUS destroy(void* /*session*/, void* handle) {
  delete &buffer(handle);
  return NV_ENC_SUCCESS;
}

template <class... Arguments>
void ignore(NVENCSTATUS (*&call)(Arguments...)) {
  call = [](Arguments...) { return NV_ENC_SUCCESS; };
}

void describe_the_encoder(NV_ENCODE_API_FUNCTION_LIST& api) {
  // Only the older encoders of GStreamer 1.24 ask, and they copy their input.
  api.nvEncGetEncodeGUIDs = [](void*, GUID*, uint32_t, uint32_t* count) {
    *count = 0;
    return NV_ENC_SUCCESS;
  };
  api.nvEncGetEncodeProfileGUIDCount = [](void*, GUID codec, uint32_t* count) {
    *count = std::memcmp(&codec, &NV_ENC_CODEC_H264_GUID, sizeof codec) == 0 ? 1 : 0;
    return NV_ENC_SUCCESS;
  };
  api.nvEncGetEncodeProfileGUIDs = [](void*, GUID codec, GUID* all, uint32_t, uint32_t* count) {
    *all = NV_ENC_H264_PROFILE_MAIN_GUID;
    *count = std::memcmp(&codec, &NV_ENC_CODEC_H264_GUID, sizeof codec) == 0 ? 1 : 0;
    return NV_ENC_SUCCESS;
  };
  api.nvEncGetInputFormats = [](void*, GUID, NV_ENC_BUFFER_FORMAT* all, uint32_t, uint32_t* count) {
    *all = NV_ENC_BUFFER_FORMAT_NV12;
    *count = 1;
    return NV_ENC_SUCCESS;
  };
  api.nvEncGetEncodeCaps = [](void*, GUID, NV_ENC_CAPS_PARAM* asked, int* answer) {
    switch (asked->capsToQuery) {
      case NV_ENC_CAPS_WIDTH_MAX:
      case NV_ENC_CAPS_HEIGHT_MAX:
        *answer = longest_side;
        break;
      default:
        *answer = 0;
    }
    return NV_ENC_SUCCESS;
  };
  api.nvEncGetSequenceParams = [](void*, NV_ENC_SEQUENCE_PARAM_PAYLOAD* out) {
    *out->outSPSPPSPayloadSize =
        parameter_sets().copy(static_cast<char*>(out->spsppsBuffer), out->inBufferSize);
    return NV_ENC_SUCCESS;
  };
  api.nvEncGetLastErrorString = [](void*) { return "memory that cannot be registered"; };
}

void take_pictures(NV_ENCODE_API_FUNCTION_LIST& api) {
  api.nvEncRegisterResource = [](void*, NV_ENC_REGISTER_RESOURCE* request) {
    if (!simulated_is_plain_memory(reinterpret_cast<CUdeviceptr>(request->resourceToRegister)))
      return NV_ENC_ERR_RESOURCE_REGISTER_FAILED;
    request->registeredResource = new Buffer{.is_on_gpu = true};
    return NV_ENC_SUCCESS;
  };
  api.nvEncMapInputResource = [](void*, NV_ENC_MAP_INPUT_RESOURCE* request) {
    request->mappedResource = request->registeredResource;
    request->mappedBufferFmt = NV_ENC_BUFFER_FORMAT_NV12;
    return NV_ENC_SUCCESS;
  };
  api.nvEncCreateInputBuffer = [](void*, NV_ENC_CREATE_INPUT_BUFFER* request) {
    request->inputBuffer =
        new Buffer{.bytes = std::string(size_t{2} * longest_side * request->height, 0)};
    return NV_ENC_SUCCESS;
  };
  api.nvEncLockInputBuffer = [](void*, NV_ENC_LOCK_INPUT_BUFFER* request) {
    request->bufferDataPtr = buffer(request->inputBuffer).bytes.data();
    request->pitch = longest_side;
    return NV_ENC_SUCCESS;
  };
  api.nvEncUnregisterResource = api.nvEncDestroyInputBuffer = destroy;
}

void give_packets(NV_ENCODE_API_FUNCTION_LIST& api) {
  api.nvEncCreateBitstreamBuffer = [](void*, NV_ENC_CREATE_BITSTREAM_BUFFER* request) {
    request->bitstreamBuffer = new Buffer;
    return NV_ENC_SUCCESS;
  };
  api.nvEncEncodePicture = [](void*, NV_ENC_PIC_PARAMS* picture) {
    if (picture->inputBuffer) {
      const char* way = buffer(picture->inputBuffer).is_on_gpu ? "gpu" : "cpu";
      buffer(picture->outputBitstream) = {.bytes = parameter_sets() + "\0\0\0\1\x0c"s + way,
                                          .time = picture->inputTimeStamp};
    }
    return NV_ENC_SUCCESS;
  };
  api.nvEncLockBitstream = [](void*, NV_ENC_LOCK_BITSTREAM* request) {
    Buffer& packet = buffer(request->outputBitstream);
    request->bitstreamBufferPtr = packet.bytes.data();
    request->bitstreamSizeInBytes = packet.bytes.size();
    request->outputTimeStamp = packet.time;
    request->pictureType = NV_ENC_PIC_TYPE_IDR;
    return NV_ENC_SUCCESS;
  };
  api.nvEncDestroyBitstreamBuffer = destroy;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
NVENCSTATUS NvEncodeAPIGetMaxSupportedVersion(uint32_t* version) {
  *version = NVENCAPI_MAJOR_VERSION * 16 + NVENCAPI_MINOR_VERSION;
  return NV_ENC_SUCCESS;
}

NVENCSTATUS NvEncodeAPICreateInstance(NV_ENCODE_API_FUNCTION_LIST* api) {
  api->nvEncOpenEncodeSessionEx = [](NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS* request,
                                     void** session) {
    *session = request->device;
    return NV_ENC_SUCCESS;
  };
  describe_the_encoder(*api);
  take_pictures(*api);
  give_packets(*api);
  [](auto&... calls) { (ignore(calls), ...); }(
      api->nvEncDestroyEncoder, api->nvEncGetEncodeGUIDCount, api->nvEncGetEncodePresetConfig,
      api->nvEncGetEncodePresetConfigEx, api->nvEncInitializeEncoder, api->nvEncReconfigureEncoder,
      api->nvEncSetIOCudaStreams, api->nvEncUnlockBitstream, api->nvEncUnlockInputBuffer,
      api->nvEncUnmapInputResource);
  return NV_ENC_SUCCESS;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
