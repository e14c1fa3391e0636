"""The yardstick: FastAPI on uvicorn, with uvloop and httptools, giving each body straight back."""

import sys

import uvicorn
from fastapi import FastAPI, Request, Response

app = FastAPI()


@app.get("/v2/health/ready")
async def ready() -> Response:
    return Response()


@app.post("/v2/models/echo/infer")
async def echo(request: Request) -> Response:
    return Response(await request.body(), media_type="application/octet-stream")


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), loop="uvloop", http="httptools", log_level="warning")
