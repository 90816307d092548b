/* Reading an ffmpeg command. */
#include "core/command/command.h"
#include "tests/test.h"

#define CU "-hwaccel cuda -hwaccel_output_format cuda "

/* Reads a command whose words are separated by spaces. It is valid until the next call. */
static const HwsCommand *command_of(const char *line)
{
    static char text[1024], *argv[128];
    static HwsCommand command;
    int argc = 0;

    hws_command_free(&command);
    snprintf(text, sizeof(text), "ffmpeg %s", line);
    for (char *word = strtok(text, " "); word; word = strtok(NULL, " "))
        argv[argc++] = word;
    argv[argc] = NULL;
    OK(hws_command_read(&command, argv));
    return &command;
}

static const char *label_of(const char *url)
{
    static char name[HWS_NAME_SIZE];
    char *argv[] = { "ffmpeg", "-i", (char *)url, "out.mp4", NULL };
    HwsCommand command;

    OK(hws_command_read(&command, argv));
    hws_command_label(&command, name);
    hws_command_free(&command);
    return name;
}

TEST(each_input_has_its_own_options)
{
    const HwsCommand *command =
        command_of(CU "-threads 2 -i a -re -c:v h264_cuvid -i b -threads 4 out -i rtsp://c");
    const HwsInput *inputs = command->inputs;

    EQUAL(command->input_count, 3);
    EQUAL(command->output_count, 1);
    EQUAL(inputs[0].index, 7);
    CHECK(inputs[0].cuda && inputs[0].cuda_frames && !inputs[0].paced && !inputs[0].cuvid);
    CHECK(!strcmp(inputs[0].threads, "2"));
    CHECK(!inputs[1].cuda && inputs[1].cuvid && inputs[1].paced && !inputs[1].threads);
    CHECK(!inputs[2].cuvid && inputs[2].paced && !inputs[2].threads);
}

TEST(flags_that_changed_between_releases_do_not_hide_the_thread_count)
{
    static const char *const lines[] = {
        "-threads 8 -autorotate 0 -i a out",    "-threads 8 -autorotate -i a out",
        "-threads 8 -noautorotate -i a out",    "-threads 8 -display_hflip -i a out",
        "-display_vflip:v -threads 8 -i a out",
    };

    for (int i = 0; i < HWS_COUNT(lines); i++) {
        const HwsCommand *command = command_of(lines[i]);

        CHECK(!command->doubtful && command->input_count == 1 && command->inputs[0].threads);
    }
}

TEST(a_doubtful_command_may_do_anything)
{
    const HwsCommand *command = command_of("-i a -c:v libx264 out");

    CHECK(!command->may_use_nvenc && !command->may_use_cuvid && !command->may_deinterlace);
    CHECK(!command->may_fall_back && !command->own_context && !command->gpus_named);
    command = command_of("-new_switch -i a -c:v libx264 out");
    CHECK(command->may_use_nvenc && command->may_use_cuvid && command->may_deinterlace);
    CHECK(command->may_fall_back && command->own_context && command->gpus_named > 1);
    CHECK(!command_of("-new_switch -version")->is_query);
}

TEST(codecs_are_recognised)
{
    CHECK(command_of("-i a -c:v:1 hevc_nvenc out")->may_use_nvenc);
    CHECK(command_of("-i a -c:v hevc out")->may_use_nvenc);
    CHECK(!command_of("-c:v hevc -i nvenc out")->may_use_nvenc);
    CHECK(command_of("-vcodec h264_cuvid -i a out")->may_use_cuvid);
    CHECK(command_of("-c:v h264_cuvid -deint bob -i a out")->may_deinterlace);
}

TEST(only_a_cuda_filter_rules_out_the_software_fallback)
{
    CHECK(command_of("-hwaccel cuda -i a -s 320x180 out")->may_fall_back);
    CHECK(command_of("-hwaccel auto -i a out")->may_fall_back);
    CHECK(command_of(CU "-i a -c:v h264_nvenc out")->may_fall_back);
    CHECK(command_of(CU "-i a -vf hwupload_cuda,scale_cuda=2:2 out")->may_fall_back);
    CHECK(command_of(CU "-i a " CU "-i b -lavfi [0:v]scale_cuda[x];[1:v]null out")->may_fall_back);
    CHECK(command_of(CU "-i a -vf setpts='1,scale_cuda' out")->may_fall_back);
    CHECK(!command_of(CU "-i a -vf fps=5,scale_cuda=2:2 out")->may_fall_back);
    CHECK(!command_of(CU "-i a -i b -map 0:v -vf hwdownload out")->may_fall_back);
    CHECK(!command_of("-c:v h264_cuvid -i a out")->may_fall_back);
    CHECK(!command_of(CU "-i a -i sound -vf hwdownload out")->may_fall_back);
    CHECK(!command_of(CU "-i a -filter_complex hwdownload out")->may_fall_back);
    CHECK(!command_of(CU "-i a -vf select=1,hwdownload out")->may_fall_back);
    CHECK(command_of(CU "-i a -hwaccel vaapi -i b -lavfi [1:v]hwdownload out")->may_fall_back);
}

TEST(named_gpus_are_counted_once_each)
{
    EQUAL(command_of(CU "-i a -gpu any out")->gpus_named, 0);
    EQUAL(
        command_of("-init_hw_device cuda=x:1 -hwaccel_device x " CU "-i a -gpu 01 out")->gpus_named,
        1);
    EQUAL(command_of("-hwaccel_device 1 " CU "-i a -gpu:v 0 out")->gpus_named, 2);
    EQUAL(command_of("-i a -vf hwupload_cuda=2 x -vf null,hwupload_cuda=device=3 y")->gpus_named,
          2);
    EQUAL(command_of("-hwaccel vaapi -hwaccel_device 1 -i a out")->gpus_named, 0);
}

TEST(devices_that_ffmpeg_makes_by_itself_are_counted)
{
    CHECK(command_of("-hwaccel_device 1 " CU "-i a -vf hwupload_cuda out")->also_gpu_0);
    CHECK(command_of(CU "-i a -hwaccel_device 1 " CU "-i b out")->also_gpu_0);
    CHECK(command_of(CU "-i a -c:v h264_nvenc -gpu 1 out")->also_gpu_0);
    CHECK(command_of("-i a -c:v h264_nvenc -gpu 1 one -c:v h264_nvenc two")->also_gpu_0);
    CHECK(!command_of("-hwaccel_device 0 " CU "-i a -vf hwupload_cuda out")->also_gpu_0);
    CHECK(!command_of("-hwaccel_device 1 " CU "-i a -c:v h264_nvenc out")->also_gpu_0);
    CHECK(!command_of("-init_hw_device cuda=x:1 " CU "-i a out")->also_gpu_0);
    CHECK(command_of("-init_hw_device cuda:0,stack_size=256 -i a -vf hwupload_cuda out")
              ->own_context);
    CHECK(!command_of("-init_hw_device cuda:0,stack_size=256 " CU "-i a out")->own_context);
}

TEST(an_output_without_a_video_codec_leaves_the_choice_to_ffmpeg)
{
    CHECK(command_of("-i a out.mp4")->may_pick_encoder);
    CHECK(command_of("-i a -c copy one.mp4 -c:a aac -f mp4 two")->may_pick_encoder);
    CHECK(!command_of("-i a -c:v copy one.mp4 -f rawvideo pipe: -vn three.m4a")->may_pick_encoder);
}

TEST(spares_are_idle_only_where_nothing_can_collect_frames)
{
    static const char *const holding[] = {
        CU "-i a -vf scale_cuda=2:2 out",
        CU "-i a -vf yadif_cuda,hwdownload out",
        CU "-i a -vf fps=5,fps=4,hwdownload out",
        CU "-i a -vf hwdownload one -vf hwdownload two",
        CU "-i a -vf hwdownload -map 0:0 -map 0:0 out",
        CU "-i a -vf hwdownload -lavfi [0:v]thumbnail_cuda out",
        CU "-hwaccel_flags +unsafe_output -i a -vf hwdownload out",
    };

    CHECK(command_of(CU "-i a -vf fps=5,scale_cuda=2:2,hwdownload,reverse out")->downloads_at_once);
    for (int i = 0; i < HWS_COUNT(holding); i++)
        CHECK(!command_of(holding[i])->downloads_at_once);
}

TEST(queries_and_progress_are_recognised)
{
    CHECK(command_of("")->is_query && command_of("-hwaccels -v quiet")->is_query);
    CHECK(command_of("-h")->is_query && command_of("--help encoder=h264_nvenc")->is_query);
    CHECK(!command_of("-i a")->is_query && !command_of("-lavfi testsrc out")->is_query);
    CHECK(!command_of("-init_hw_device cuda -version")->is_query);
    CHECK(command_of("-progress - -i a out")->has_progress);
    CHECK(!command_of("-i a out")->has_progress);
}

TEST(what_needs_its_own_context_is_named)
{
    static const char *const cases[][2] = {
        { CU "-i a -vf fps=5,scale_npp=2:2 out", "libnpp" },
        { "-i a -i b -lavfi [0][1]libvmaf_cuda out", "libvmaf_cuda" },
        { "-i a -filter:v null[x];[x]dnn_detect@one=model=m out", "DNN" },
        { "-f lavfi -i testsrc,sr out", "DNN" },
        { "-init_hw_device vulkan=v -i a out", "Vulkan" },
        { "-i a -vf tonemap_opencl out", "OpenCL" },
        { CU "-i a -vf hwmap=derive_device=vulkan out", "another device" },
        { "-init_hw_device cuda=c@v -i a out", "derives" },
        { "-init_hw_device cuda=c:0,primary_ctx=1 -i a out", "primary_ctx" },
        { "-hwaccel_device 0,current_ctx=1 " CU "-i a out", "current_ctx" },
        { "-init_hw_device cuda:0,share=0 -i a out", "share=0" },
        { "-init_hw_device cuda:0,stack_size=64 -init_hw_device cuda:0 -i a out", "limits" },
        { "-i a -/vf graph.txt out", "file" },
        { "-i a -filter_script:v graph.txt out", "file" },
        { "-i a -vf scale_'npp' out", "not understood" },
    };

    for (int i = 0; i < HWS_COUNT(cases); i++) {
        const char *reason = command_of(cases[i][0])->own_context;

        if (!reason || !strstr(reason, cases[i][1]))
            test_fail(__FILE__, __LINE__, "%s: %s", cases[i][0], reason ? reason : "no reason");
    }
    CHECK(!command_of("-c:v h264_cuvid -i scale_npp -vf scale_cuda,drawtext=text='a,sr' "
                      "-init_hw_device cuda:0,primary_ctx=0 -c:v h264_nvenc out")
               ->own_context);
}

TEST(labels_tell_inputs_apart_and_keep_secrets)
{
    static const char *const cases[][2] = {
        { "/media/films/Night at 12:00.mkv", "Night at 12:00.mkv" },
        { "file:/media/a@b.mp4", "a@b.mp4" },
        { "pipe:0", "pipe:0" },
        { "", "ffmpeg" },
        { "rtsp://127.0.0.1:8554/front_door?video&audio", "127.0.0.1:8554/front_door" },
        { "rtsp://admin:secret@[fe80::1]:554/a/b#secret", "[fe80::1]:554/a/b" },
        { "udp://@239.0.0.1:1234", "239.0.0.1:1234" },
        { "rtsp://admin:se@cret@cam/main", "cam/main" },
        { "rtsp://admin:se/cret@cam/main", "cam/main" },
        { "rtsp://admin:12/cret@cam/main", "cam/main" },
        { "rtsp://admin:se?c#r=et@cam/main", "cam/main" },
        { "rtsp://admin:s@e?cret@cam/main", "rtsp" },
        { "rtsp://admin:secret", "rtsp" },
        { "rtsp:/admin:secret@cam", "ffmpeg" },
        { "http://10.0.0.2:80/flv?user=admin&password=se@cret", "10.0.0.2:80/flv" },
        { "http://cam/flv?password=se@cret", "cam/flv" },
        { "http://cam:80/flv?password=se@cret", "http" },
        { "rtsp://cam:554/user=admin_password=se/cret_channel=1.sdp", "cam:554" },
        { "rtsp://cam/live/user=admin&password=se@cret", "cam/live" },
        { "rtsp://cam/live/password%3Dsecret", "cam/live" },
        { "rtsp://cam/live/User/admin/secret", "cam/live" },
        { "rtmp://host/live/secret", "host/live" },
        { "RTMPS://host/secret", "host" },
        { "rtmp://host/live/se@cret", "host/live" },
        { "srt://host:9000?passphrase=secret", "host:9000" },
        { "async:cache:https://admin:secret@host/a.mp4", "host/a.mp4" },
        { "crypto+https://admin:secret@host/a.ts", "host/a.ts" },
        { "subfile,,start,1,end,2,,:http://admin:secret@host/a", "host/a" },
        { "concat:http://admin:se|cret@one/a|http://admin:secret@two/b", "one/a" },
        { "concat:dir/a.ts|dir/b.ts", "a.ts" },
        { "data:video/mp4;base64,secret", "data" },
    };
    char name[HWS_NAME_SIZE];

    for (int i = 0; i < HWS_COUNT(cases); i++)
        if (strcmp(label_of(cases[i][0]), cases[i][1]) != 0)
            test_fail(__FILE__, __LINE__, "%s: %s", cases[i][0], label_of(cases[i][0]));
    hws_command_label(command_of("-f lavfi -i movie=rtsp\\://admin\\:secret@cam out"), name);
    CHECK(!strcmp(name, "movie"));
}

/* Secrets are made of 'X', '7' and punctuation, and nothing else in these URLs has an X or a 7. */
TEST(no_random_password_shows_in_a_label)
{
    static const char *const around[][2] = {
        { "rtsp://X:", "@cam:554/main" },
        { "async:http://X:", "@10.0.0.1/main?a=b" },
        { "concat:http://X:", "@cam/a|http://X:X@cam/b" },
        { "rtmp://X:", "@cam/live/X" },
        { "rtmp://cam/live/", "" },
        { "http://cam:80/main?password=", "" },
        { "rtsp://X:X@cam/main#", "" },
        { "rtsp://cam/user=X_password=", "_channel=1" },
    };
    static const char alphabet[] = "XXX777@@//??#:=&;|%. ";
    uint32_t seed = 1;

    for (int i = 0; i < 200000; i++) {
        const char *const *parts = around[i % HWS_COUNT(around)];
        char secret[10] = "", url[128];

        for (uint32_t length = 1 + test_random(&seed) % 9; length--;)
            secret[length] = alphabet[test_random(&seed) % (sizeof(alphabet) - 1)];
        snprintf(url, sizeof(url), "%s%s%s", parts[0], secret, parts[1]);
        if (strpbrk(label_of(url), "X7"))
            test_fail(__FILE__, __LINE__, "%s: %s", url, label_of(url));
    }
}

TEST(a_long_label_is_cut_between_characters)
{
    char url[301] = "";

    for (int i = 0; i < 300; i++)
        url[i] = "\xe2\x82\xac"[i % 3];
    EQUAL(strlen(label_of(url)), 126);
}
