"""AWS on loopback: moto for EC2 and S3, behind stubs of our own for what moto lacks.

A method with the name of an AWS operation, such as `SendCommand`, answers that operation.
"""

import base64
import email
import functools
import gzip
import io
import itertools
import json
import re
import shlex
import subprocess
import tempfile
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode

import boto3
from checkout import ROOT
from moto.core.base_backend import BackendDict
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response

SLOW = "Platinum 8175M"
FAST = "Platinum 8259CL"
XEON = (
    "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 85\n"
    "model name\t: Intel(R) Xeon(R) {} CPU @ 2.50GHz\nstepping\t: 7\n\n"
)
CPUINFO = {
    SLOW: XEON.format(SLOW),
    FAST: XEON.format(FAST),
    "Graviton 2": (
        "processor\t: 0\nBogoMIPS\t: 243.75\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\n"
        "CPU architecture: 8\nCPU variant\t: 0x3\nCPU part\t: 0xd0c\nCPU revision\t: 1\n\n"
    ),
}
PRICES = {"m5.large": 0.096, "m5.xlarge": 0.192, "m5.24xlarge": 4.608, "m6g.large": 0.077}
EMR_FEES = {"m5.xlarge": 0.048, "m5.24xlarge": 0.27}
EMR_TYPES = ["c5.xlarge", "m4.large", "r5.xlarge", "m5.xlarge", "m5.24xlarge"]  # EMR has no m5.large
PLAIN_LINUX = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
}
X86_IMAGE = "ami-12c6146b"
ARM_IMAGE = "ami-0a0a0a0a"
BYPASS_HEADER = "X-Test"  # marks the tests' own calls, which go straight to moto and are not recorded
# Pages are small, so that the product must read more than one.
EC2_PAGE_SIZE = 5
EMR_PAGE_SIZE = 3
MAX_PUT_BYTES = 9 * 2**20  # stands for S3's 5 GB, and is above the 8 MiB of one of boto3's parts
MAX_USER_DATA_BYTES = 16_384
# The user has the IAM policy of the docs, and no other. Its resources and conditions are not checked.
POLICY = json.loads((ROOT / "docs/examples/iam_policy.json").read_text())
ALLOWED = {action.partition(":")[2] for statement in POLICY["Statement"] for action in statement["Action"]}
ALLOWED.add("GetCallerIdentity")  # AWS asks no permission for it.


class Refusal(Exception):
    """An error for the stub to answer with."""

    def __init__(self, code, status=400):
        self.code = code
        self.status = status


class QuietHandler(WSGIRequestHandler):
    def log(self, *_):
        pass


class Aws:
    """The server. A test plants trouble by setting the attributes that `_set_defaults` lists."""

    def __init__(self):
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True, request_handler=QuietHandler)
        self.url = f"http://127.0.0.1:{self._server.port}"
        self._state_folder = tempfile.TemporaryDirectory()
        self.environment = {
            "XDG_STATE_HOME": self._state_folder.name,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        self.session = boto3.Session(
            aws_access_key_id="testing", aws_secret_access_key="testing", region_name="us-east-1"
        )
        self.ec2 = self.client("ec2")
        self.s3 = self.client("s3")
        self._set_defaults()
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _set_defaults(self):
        self.calls = []  # each request's operation and parameters
        self.models = {}  # each instance's CPU model
        self.boot_commands = defaultdict(list)  # what each instance ran as it started, as lists of words
        self.with_role = set()  # the instances whose role allows SSM
        self.tokens = {}  # the parameters and the reply of each launch, by its idempotency token
        self.emr = Emr(self)

        self.refusals = defaultdict(list)  # by operation, the answers to its next requests
        self.lost_replies = Counter()  # by operation, how many of its next replies never arrive
        self.fault = lambda number, operation: None  # may raise a Refusal, or return True to lose the reply
        self.draws = itertools.cycle([SLOW, FAST])  # the CPU models of the next instances
        self.max_per_launch = 1000
        self.agent_hangs = False
        self.console_has_output = True
        self.runs_user_data = True  # an image without cloud-init does not
        self.allowed = set(ALLOWED)
        self.caller = "user/ann"
        self.nitro = True

    def reset(self):
        ids = self.running()
        if ids:
            self.ec2.terminate_instances(InstanceIds=ids)
        self._set_defaults()

    def close(self):
        self._server.shutdown()
        self._state_folder.cleanup()
        BackendDict.reset()

    def running(self):
        """The ids of the EC2 instances that are not terminated."""
        filters = [{"Name": "instance-state-name", "Values": ["pending", "running"]}]
        ids = []
        for reservation in self.ec2.describe_instances(Filters=filters)["Reservations"]:
            ids += [instance["InstanceId"] for instance in reservation["Instances"]]
        return sorted(ids)

    def left(self):
        """The ids of all instances and clusters that still cost money."""
        clusters = [name for name, cluster in self.emr.clusters.items() if cluster.state != "TERMINATED"]
        return self.running() + clusters

    def own_instances(self, models, tags=None, ssm_role=True, **parameters):
        """Launch one instance for each CPU model, as the user would, and return their ids."""
        tags = tags or {"Name": "mine"}
        tag_list = [{"Key": key, "Value": value} for key, value in tags.items()]
        reply = self.ec2.run_instances(
            ImageId=X86_IMAGE,
            InstanceType="m5.large",
            MinCount=len(models),
            MaxCount=len(models),
            TagSpecifications=[{"ResourceType": "instance", "Tags": tag_list}],
            **parameters,
        )
        ids = [instance["InstanceId"] for instance in reply["Instances"]]
        self.models |= dict(zip(ids, models, strict=True))
        if ssm_role:
            self.with_role.update(ids)
        return ids

    def sent(self, operation):
        """The parameters of each request that the product made for an operation."""
        return [parameters for name, parameters in self.calls if name == operation]

    def operations(self):
        """The operation of each request that the product made."""
        return [name for name, _ in self.calls]

    def model(self, instance_id):
        """An instance's CPU model, which is drawn when it is first needed."""
        if instance_id not in self.models:
            self.models[instance_id] = next(self.draws)
        return self.models[instance_id]

    def client(self, service):
        """A client whose calls go straight to moto."""

        def add_header(request, **_):
            request.headers[BYPASS_HEADER] = "1"

        client = self.session.client(service, endpoint_url=self.url)
        client.meta.events.register("before-send", add_header)
        return client

    def _serve(self, environ, start_response):
        call = Call(Request(environ), self._moto)
        if BYPASS_HEADER in call.request.headers:
            return call.forward_to_moto()(environ, start_response)
        self.calls.append((call.operation, call.parameters))
        try:
            response = self._answer_with_faults(call)
        except Refusal as refusal:
            response = call.error_response(refusal)
        return response(environ, start_response)

    def _answer_with_faults(self, call):
        lose_reply = self.fault(len(self.calls), call.operation)
        if self.refusals[call.operation]:
            raise self.refusals[call.operation].pop(0)
        response = self._answer(call)
        if not lose_reply and self.lost_replies[call.operation] > 0:
            self.lost_replies[call.operation] -= 1
            lose_reply = True
        if lose_reply:  # The operation was carried out, but the caller does not learn that.
            raise Refusal("InternalError", 500)
        return response

    def _answer(self, call):
        if not call.iam_actions() <= self.allowed:
            raise Refusal("AccessDenied", 403)
        if call.operation == "S3 PUT" and call.request.content_length > MAX_PUT_BYTES:
            raise Refusal("EntityTooLarge")
        service = self.emr if call.target.startswith("ElasticMapReduce") else self
        stub = getattr(service, call.operation, None)
        if not stub:
            return call.forward_to_moto()
        if call.is_ec2:
            return stub(call.parameters, call.forward_to_moto)
        return Response(json.dumps(stub(call.parameters)))

    def RunInstances(self, parameters, moto):
        """moto alone would launch only MinCount, and would launch again for a token that it has seen."""
        token = parameters["ClientToken"]
        if token not in self.tokens:
            count = min(int(parameters["MaxCount"]), self.max_per_launch)
            if count < int(parameters["MinCount"]):
                raise Refusal("InsufficientInstanceCapacity", 500)
            user_data = base64.b64decode(parameters.get("UserData", ""))
            if len(user_data) > MAX_USER_DATA_BYTES:
                raise Refusal("InvalidParameterValue")
            reply = moto(parameters | {"MinCount": count, "MaxCount": count})
            self.tokens[token] = parameters, reply
            for instance_id in re.findall(r"<instanceId>(.+?)<", reply.get_data(as_text=True)):
                if self.runs_user_data:
                    lines = "\n".join(scripts_in(user_data)).splitlines()
                    self.boot_commands[instance_id] = [shlex.split(line) for line in lines]
                if "IamInstanceProfile.Name" in parameters:
                    self.with_role.add(instance_id)
        first_parameters, response = self.tokens[token]
        if first_parameters != parameters:
            raise Refusal("IdempotentParameterMismatch")
        return response

    def GetCallerIdentity(self, _parameters, _moto):
        arn = f"arn:aws:sts::123456789012:{self.caller}"
        result = f"<GetCallerIdentityResult><Arn>{arn}</Arn></GetCallerIdentityResult>"
        return Response(f"<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>")

    def DescribeInstances(self, parameters, moto):
        if "Filter.1.Name" in parameters and "InstanceId.1" not in parameters:
            return moto(parameters | {"MaxResults": EC2_PAGE_SIZE})
        return moto(parameters)

    def GetConsoleOutput(self, parameters, _moto):
        """Amazon Linux 2023 boots with `quiet`, so only a command of ours can name the CPU here."""
        if parameters.get("Latest") and not self.nitro:
            raise Refusal("UnsupportedOperation")
        cpuinfo = CPUINFO[self.model(parameters["InstanceId"])]
        commands = self.boot_commands[parameters["InstanceId"]]
        printed = "".join(_console_output(tuple(words), cpuinfo) for words in commands)
        text = f"Booting `Amazon Linux 2023'\n{printed}login:".replace("\n", "\r\n")
        encoded = base64.b64encode(text.encode()).decode()
        output = f"<output>{encoded}</output>" if self.console_has_output else ""
        return Response(f"<GetConsoleOutputResponse>{output}</GetConsoleOutputResponse>")

    def SendCommand(self, parameters):
        if not self.with_role.issuperset(parameters["InstanceIds"]):
            raise Refusal("InvalidInstanceId")
        return {"Command": {"CommandId": "0" * 36}}

    def GetCommandInvocation(self, parameters):
        if self.agent_hangs:
            return {"Status": "InProgress"}
        return {"Status": "Success", "StandardOutputContent": CPUINFO[self.model(parameters["InstanceId"])]}

    def GetParameter(self, parameters):
        image = ARM_IMAGE if parameters["Name"].endswith("arm64") else X86_IMAGE
        return {"Parameter": {"Value": image}}

    def GetProducts(self, parameters):
        """The first page is empty, and the second has a capacity block at no charge beside the price."""
        if "NextToken" not in parameters:
            return {"PriceList": [], "NextToken": "more"}
        wanted = {each["Field"]: each["Value"] for each in parameters["Filters"]}
        listed, plain = PRICES, PLAIN_LINUX
        if parameters["ServiceCode"] == "ElasticMapReduce":
            listed, plain = EMR_FEES, {"softwareType": "EMR"}
        prices = []
        if wanted["instanceType"] in listed and wanted["regionCode"] == "us-east-1":
            prices += [listed[wanted["instanceType"]], 0]
        if not plain.items() <= wanted.items():  # Without these filters, other products match too.
            prices.append(9.99)
        return {"PriceList": [_product(usd) for usd in prices]}


class Call:
    """One request. EC2 speaks a form and XML, S3 speaks REST and XML, and the other services speak JSON."""

    def __init__(self, request, moto):
        self.request = request
        self._moto = moto
        self._body = request.get_data()
        self.target = request.headers.get("X-Amz-Target", "")  # only in JSON requests
        self.is_ec2 = self._body.startswith(b"Action=")
        if self.target:
            self.parameters = json.loads(self._body)
            self.operation = self.target.rpartition(".")[2]
        elif self.is_ec2:
            self.parameters = dict(parse_qsl(self._body.decode()))
            self.operation = self.parameters["Action"]
        else:
            self.parameters = {}
            self.operation = f"S3 {request.method}"

    def iam_actions(self):
        """What a policy must allow for this request."""
        if self.operation in ("S3 GET", "S3 HEAD"):
            return {"ListBucket" if "list-type" in self.request.args else "GetObject"}
        if self.operation == "S3 DELETE":
            return {"AbortMultipartUpload" if "uploadId" in self.request.args else "DeleteObject"}
        if self.operation in ("S3 PUT", "S3 POST"):
            return {"PutObject"}
        if "AutoTerminationPolicy" in self.parameters:
            return {self.operation, "PutAutoTerminationPolicy"}
        return {self.operation}

    def forward_to_moto(self, ec2_parameters=None):
        """Return moto's response to this request, or to the same request with other parameters."""
        body = urlencode(ec2_parameters).encode() if ec2_parameters else self._body
        environ = self.request.environ | {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        environ.pop("wsgi.input_terminated", None)
        return Response.from_app(self._moto, environ, buffered=True)

    def error_response(self, refusal):
        if self.target:
            return Response(json.dumps({"__type": refusal.code, "message": "as planned"}), refusal.status)
        error = f"<Error><Code>{refusal.code}</Code><Message>as planned</Message></Error>"
        if self.is_ec2:
            error = f"<Response><Errors>{error}</Errors></Response>"
        return Response(error, refusal.status)


@dataclass
class Step:
    models: list  # of the core nodes, when the step was added
    thread: threading.Thread | None = None
    end: tuple | None = None  # the final state, and the seconds taken
    polls: int = 0


@dataclass
class Cluster:
    request: dict
    state: str = "STARTING"
    primary: str = ""
    nodes: list = field(default_factory=list)  # the core nodes that have joined
    late_nodes: int = 0  # those that have not joined yet
    shutdown_looks: int = 2  # how many looks show a terminated cluster as still TERMINATING
    steps: list = field(default_factory=list)
    nodes_before_resize: list | None = None
    listed_nodes: list = field(default_factory=list)  # what the current listing shows, on all its pages


class Emr:
    """A stub of EMR.

    `work(request, step)` runs a step, and returns its final state and its seconds. None leaves it running.
    """

    def __init__(self, aws):
        self._aws = aws
        self._ids = itertools.count(1)
        self.clusters = {}
        self.work = lambda request, step: ("COMPLETED", 100)
        self.start_error = None  # why a new cluster terminates, if it does
        self.max_nodes = 1000
        self.logs = {}  # files by their path in a cluster's log folder. They reach S3 as it shuts down.
        self.late_nodes = 0  # a new cluster is WAITING while this many core nodes have yet to join

    def RunJobFlow(self, parameters):
        cluster_id = f"j-{next(self._ids)}"
        groups = {group["InstanceRole"]: group for group in parameters["Instances"]["InstanceGroups"]}
        if any(group.get("InstanceType", EMR_TYPES[0]) not in EMR_TYPES for group in groups.values()):
            raise Refusal("ValidationException")
        cluster = self.clusters[cluster_id] = Cluster(parameters)
        cluster.primary = self._boot(cluster, f"i-primary-of-{cluster_id}")
        self._aws.models[cluster.primary] = SLOW
        if "CORE" in groups:
            cluster.late_nodes = self.late_nodes
            self._resize(cluster, groups["CORE"]["InstanceCount"] - self.late_nodes)
        return {"JobFlowId": cluster_id}

    def ListSupportedInstanceTypes(self, parameters):
        if not parameters["ReleaseLabel"].startswith("emr-"):
            raise Refusal("InvalidRequestException")
        return _page("SupportedInstanceTypes", [{"Type": name} for name in EMR_TYPES], parameters)

    def DescribeCluster(self, parameters):
        """A new cluster is STARTING at the first look, and ready or terminated at the second."""
        cluster_id = parameters["ClusterId"]
        cluster = self.clusters[cluster_id]
        reason = {"Message": self.start_error} if self.start_error else {}
        status = {
            "State": cluster.state,
            "StateChangeReason": reason,
            "Timeline": {"CreationDateTime": time.time()},
        }
        if cluster.state == "TERMINATED" and cluster.steps and cluster.shutdown_looks:
            status["State"] = "TERMINATING"
            cluster.shutdown_looks -= 1
            if not cluster.shutdown_looks and "LogUri" in cluster.request:
                self._copy_logs(f"{cluster.request['LogUri']}{cluster_id}")
        if cluster.state == "STARTING":
            cluster.state = "TERMINATED" if self.start_error else "WAITING"
        return {"Cluster": {"Id": cluster_id, "Status": status, "Tags": cluster.request.get("Tags", [])}}

    def ListClusters(self, parameters):
        summaries = [
            {"Id": cluster_id, "Name": cluster.request["Name"]}
            for cluster_id, cluster in self.clusters.items()
            if cluster.state in parameters["ClusterStates"]
        ]
        return _page("Clusters", summaries, parameters)

    def TerminateJobFlows(self, parameters):
        for cluster_id in parameters["JobFlowIds"]:
            cluster = self.clusters[cluster_id]
            if cluster.request["Instances"].get("TerminationProtected"):
                raise Refusal("ValidationException")
            cluster.state = "TERMINATED"
        return {}

    def ListInstanceGroups(self, parameters):
        groups = [{"Id": f"ig-{kind}", "InstanceGroupType": kind} for kind in ("MASTER", "CORE")]
        return _page("InstanceGroups", groups, parameters)

    def ListInstances(self, parameters):
        """A resize shows only at the second look. After each look, one late node joins."""
        cluster = self.clusters[parameters["ClusterId"]]
        if parameters["InstanceGroupTypes"] == ["MASTER"]:
            return {"Instances": [{"Ec2InstanceId": cluster.primary}]}
        if "Marker" not in parameters:
            is_stale = cluster.nodes_before_resize is not None
            cluster.listed_nodes = list(cluster.nodes_before_resize if is_stale else cluster.nodes)
            cluster.nodes_before_resize = None
            if cluster.late_nodes:
                cluster.late_nodes -= 1
                self._resize(cluster, len(cluster.nodes) + 1)
        return _page("Instances", [{"Ec2InstanceId": node} for node in cluster.listed_nodes], parameters)

    def SetKeepJobFlowAliveWhenNoSteps(self, parameters):
        return {}

    def ModifyInstanceGroups(self, parameters):
        cluster = self.clusters[parameters["ClusterId"]]
        (change,) = parameters["InstanceGroups"]
        assert change["InstanceGroupId"] == "ig-CORE"
        cluster.nodes_before_resize = list(cluster.nodes)
        if "ShrinkPolicy" in change:
            for node in change["ShrinkPolicy"]["InstanceResizePolicy"]["InstancesToTerminate"]:
                cluster.nodes.remove(node)
        self._resize(cluster, change["InstanceCount"])
        return {}

    def AddJobFlowSteps(self, parameters):
        cluster = self.clusters[parameters["JobFlowId"]]
        step = Step(models=[self._aws.model(node) for node in cluster.nodes])

        def run():
            step.end = self.work(cluster.request, parameters["Steps"][0])

        step.thread = threading.Thread(target=run)
        step.thread.start()
        cluster.steps.append(step)
        return {"StepIds": [f"s-{len(cluster.steps)}"]}

    def ListSteps(self, parameters):
        steps = self.clusters[parameters["ClusterId"]].steps
        return {"Steps": [{"Id": f"s-{number}"} for number in range(1, len(steps) + 1)]}

    def DescribeStep(self, parameters):
        """A step is always RUNNING at the first look."""
        number = int(parameters["StepId"].removeprefix("s-"))
        step = self.clusters[parameters["ClusterId"]].steps[number - 1]
        step.thread.join(20)  # The product's clock is fake, so real work must get real time here.
        step.polls += 1
        if step.polls == 1 or not step.end:
            return {"Step": {"Status": {"State": "RUNNING"}}}
        state, seconds = step.end
        started = 1e9
        timeline = {
            "CreationDateTime": started - 77,
            "StartDateTime": started,
            "EndDateTime": started + seconds,
        }
        return {"Step": {"Status": {"State": state, "Timeline": timeline}}}

    def _resize(self, cluster, count):
        del cluster.nodes[count:]
        while len(cluster.nodes) < min(count, self.max_nodes):
            node = self._boot(cluster, f"i-e{next(self._ids):016x}")
            cluster.nodes.append(node)
            self._aws.model(node)  # so that the models are drawn in the order of the launches

    def _copy_logs(self, folder):
        bucket, _, prefix = folder.removeprefix("s3://").partition("/")
        for path, content in self.logs.items():
            self._aws.s3.put_object(Bucket=bucket, Key=f"{prefix}/{path}.gz", Body=gzip.compress(content))

    def _boot(self, cluster, node):
        """Run the bootstrap actions. The default role of EMR's machines does not allow SSM."""
        for action in cluster.request.get("BootstrapActions", []):
            script = action["ScriptBootstrapAction"]
            if script["Path"] == "file:/usr/bin/sudo":  # only root may write to the console
                self._aws.boot_commands[node].append(script["Args"])
        if cluster.request.get("JobFlowRole") == "with-ssm":
            self._aws.with_role.add(node)
        return node


def scripts_in(user_data):
    """The shell scripts that cloud-init finds in user data."""
    if user_data.startswith(b"\x1f\x8b"):
        user_data = gzip.decompress(user_data)
    parts = [user_data]
    if b"mime-version:" in user_data[:4096].lower():
        message = email.message_from_bytes(user_data)
        parts = [part.get_payload(decode=True) for part in message.walk() if not part.is_multipart()]
    return [part.decode() for part in parts if part.startswith(b"#!")]


@functools.cache
def _console_output(words, cpuinfo):
    """What a command of a booting instance prints on its console. Only sed is really run, and on no real file."""
    if words[:1] != ("sed",) or "/proc/cpuinfo" not in words:
        return ""
    arguments = [word.replace("w/dev/console", "p") for word in words[1:] if word != "/proc/cpuinfo"]
    if not any(word.endswith("w/dev/console") for word in words):
        return ""
    return subprocess.run(
        ["sed", *arguments], input=cpuinfo, capture_output=True, text=True, check=True
    ).stdout


def _product(usd_per_hour):
    dimension = {"pricePerUnit": {"USD": f"{usd_per_hour:.10f}"}}
    return json.dumps({"terms": {"OnDemand": {"A.B": {"priceDimensions": {"A.B.C": dimension}}}}})


def _page(key, items, parameters):
    start = int(parameters.get("Marker", 0))
    end = start + EMR_PAGE_SIZE
    page = {key: items[start:end]}
    if end < len(items):
        page["Marker"] = str(end)
    return page
