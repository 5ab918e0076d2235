from tests.webshop import blocks

exec(blocks("python")[0])
